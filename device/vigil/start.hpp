#pragma once

// For the file that defines handlers. Compile it with nvcc to run them on a GPU.

#include <memory>
#include <vector>
#include <vigil/detail/blueprint.hpp>
#include <vigil/detail/cpu_server.hpp>
#include <vigil/detail/launch_program.hpp>
#include <vigil/detail/program.hpp>
#include <vigil/team.hpp>
#include <vigil/vigil.hpp>
#ifdef __CUDACC__
#include <vigil/detail/gpu_kernel.cuh>
#include <vigil/detail/gpu_one_shot.cuh>
#endif

// What follows differs between compilers, so a program that uses both must not merge them.
#ifdef __CUDACC__
#define VIGIL_DETAIL_COMPILER with_cuda
#else
#define VIGIL_DETAIL_COMPILER without_cuda
#endif

namespace vigil::detail::inline VIGIL_DETAIL_COMPILER {

/// All of a program but its code.
template <class... Requests, class Handler>
program describe(const Handler& handler) {
  using plan = blueprint<Handler, Requests...>;
  program code;
  code.request_types = {&typeid(Requests)...};
  code.handler = erased_object::of(std::make_shared<Handler>(handler));
  if constexpr (plan::has_state) {
    code.initial_state = erased_object::of(std::make_shared<typename plan::state>());
  }
  code.request_cells = plan::request_cells;
  code.head_cells = plan::head_cells;
  code.reply_cells = plan::reply_cells;
  code.lookouts = plan::lookouts;
  code.batched_kinds = plan::batched_kinds;
  code.has_grid = plan::has_grid;
  code.block_threads = plan::threads;
#ifdef __CUDACC__
  code.grid_bytes = plan::has_grid ? sizeof(gpu::grid_hall<plan>) : 0;
#endif
  return code;
}

template <class... Requests, class Handler>
program compile(const Handler& handler) {
  using plan [[maybe_unused]] = blueprint<Handler, Requests...>;
  program code = describe<Requests...>(handler);
#ifdef __CUDACC__
  code.kernel = reinterpret_cast<const void*>(&gpu::resident_kernel<plan>);
  code.shared_bytes = sizeof(gpu::station<plan>);
#endif
  if constexpr (runs_on_host<Handler>) {
#ifndef __CUDA_ARCH__
    code.serve_on_host = &cpu::server<plan>::serve_lease;
#endif
  }
  return code;
}

}  // namespace vigil::detail::inline VIGIL_DETAIL_COMPILER

namespace vigil::inline VIGIL_DETAIL_COMPILER {

/// Starts serving `Requests` with a copy of `handler`, and returns once every channel answers.
/// Throws `vigil::error`.
template <class... Requests, class Handler>
[[nodiscard]] auto start(device where, const Handler& handler, const options& settings = {}) {
  if constexpr (detail::check_handler<Handler, Requests...>()) {
    return runtime<Requests...>{
        detail::start_program(where, detail::compile<Requests...>(handler), settings)};
  } else {
    return runtime<Requests...>{};
  }
}

/// Prepares to run the same handler by ordinary launches. Of the options, `grid_blocks`, the
/// timeouts and `wait` apply. Throws `vigil::error`, as it does for the host back end.
template <class... Requests, class Handler>
[[nodiscard]] auto make_launcher(device where, const Handler& handler,
                                 const options& settings = {}) {
  if constexpr (detail::check_handler<Handler, Requests...>()) {
    std::vector<detail::one_shot> kernels;
#ifdef __CUDACC__
    using plan = detail::blueprint<Handler, Requests...>;
    kernels = {{reinterpret_cast<const void*>(&detail::gpu::one_shot_kernel<plan, Requests>),
                plan::template runs_on<Requests> >= detail::scope::block ? plan::threads : 32,
                plan::template runs_on<Requests> == detail::scope::grid, sizeof(Requests)}...};
#endif
    return launcher<Requests...>{
        detail::make_launch_pad(where, detail::describe<Requests...>(handler), kernels, settings)};
  } else {
    return launcher<Requests...>{nullptr};
  }
}

}  // namespace vigil::inline VIGIL_DETAIL_COMPILER

#undef VIGIL_DETAIL_COMPILER
