#pragma once

// For the file that defines handlers. Compile it with nvcc to run them on a GPU.

#include <algorithm>
#include <memory>
#include <string_view>
#include <vigil/detail/cpu/server.hpp>
#include <vigil/detail/entry_points.hpp>
#include <vigil/handler.hpp>
#include <vigil/vigil.hpp>

// What follows differs between compilers, so a program that uses both must not merge them.
#ifdef __CUDACC__
#define VIGIL_DETAIL_COMPILER with_cuda
#else
#define VIGIL_DETAIL_COMPILER without_cuda
#endif

namespace vigil::detail::inline VIGIL_DETAIL_COMPILER {

/// As the compiler spells it, which needs no RTTI.
template <class T>
auto type_name() {
  const std::string_view function = __PRETTY_FUNCTION__;
  const std::size_t first = function.find("T = ") + 4;
  return function.substr(first, function.size() - 1 - first);
}

template <class Response>
bool starts_as_zeros() {
  alignas(Response) std::byte bytes[sizeof(Response)] = {};
  initialise<Response>(bytes);
  return std::ranges::all_of(bytes, [](std::byte one) { return one == std::byte{}; });
}

#ifdef __CUDACC__
template <auto Kernel>
kernel_symbol symbol_of() {
  return {reinterpret_cast<const void*>(Kernel),
          [](cudaKernel_t* kernel, const void* address) -> int {
            return cudaGetKernel(kernel, address);
          }};
}
#endif

/// Only the kernels that will run are compiled: the resident one, or a launcher's.
template <bool Resident, class Handler, class... Requests>
kernel_descriptor describe([[maybe_unused]] device where) {
  using traits = handler_traits<Handler, Requests...>;
  kernel_descriptor code{};
  code.shape = traits::shape;
  code.threads = traits::threads;
  code.fixed_constants = fixed_constants_of<Handler>;
  code.grid_blocks = traits::has_grid ? grid_blocks_of<Handler> : 0;
  code.block_data_bytes =
      traits::has_block_data ? saved_registers_offset<traits>(code.grid_blocks) : 0;
  code.handler_bytes = sizeof(Handler);
  code.state_bytes = traits::has_state ? sizeof(typename traits::state) : 0;
  const auto add_kind = [&]<class Request>() {
    if (!starts_as_zeros<typename Request::response>()) {
      code.initialised_kinds |= std::uint64_t{1} << code.kind_count;
    }
    request_kind& kind = code.kinds[code.kind_count++];
    type_name<Request>().copy(kind.name, sizeof kind.name - 1);
    kind.request_bytes = sizeof(Request);
    kind.response_bytes = sizeof(typename Request::response);
    kind.team = traits::template runs_on<Request>;
    kind.batched = traits::template batched<Request>;
#ifdef __CUDACC__
    if constexpr (!Resident) kind.one_shot = symbol_of<&gpu::one_shot_kernel<traits, Request>>();
    if constexpr (!Resident && traits::cluster_blocks != 0 &&
                  traits::template runs_on<Request> == scope::grid) {
      kind.one_shot_cluster = symbol_of<&gpu::one_shot_kernel<clustered<traits>, Request>>();
    }
#endif
  };
  (add_kind.template operator()<Requests>(), ...);

#ifdef __CUDACC__
  // This file's CUDA runtime loads the driver here: the worker cannot while a library is loading.
  if (int count = 0; where.is_cuda()) static_cast<void>(cudaGetDeviceCount(&count));
  code.grid_bytes = traits::has_grid ? sizeof(gpu::grid_mailbox<traits>) : 0;
  if constexpr (Resident) {
    code.resident = symbol_of<&gpu::resident_kernel<traits>>();
    code.shared_bytes = gpu::block_memory_offset<traits> +
                        greatest(sizeof(gpu::block_memory<traits>),
                                 traits::has_grid ? sizeof(gpu::member_memory<traits>) : 0);
    code.shared_bytes_per_ring = sizeof(typename gpu::ring_sweep<traits>::ring_state);
    code.cluster_blocks = traits::cluster_blocks;
    if constexpr (traits::cluster_blocks > grid_blocks_of<Handler>) {
      code.cluster = symbol_of<&gpu::resident_kernel<clustered<traits>>>();
      code.cluster_shared_bytes = code.shared_bytes;
    } else if constexpr (traits::cluster_blocks != 0) {
      code.cluster = symbol_of<&gpu::full_cluster_kernel<clustered<traits>>>();
      code.cluster_shared_bytes =
          gpu::block_memory_offset<traits> + sizeof(gpu::full_cluster_memory<traits>);
    }
  } else {
    code.shared_bytes = traits::has_block_data
                            ? gpu::block_memory_offset<traits> + sizeof(block_data<traits>::state)
                            : traits::scratch_bytes;
  }
#endif
  if constexpr (Resident && runs_on_host_of<Handler>) {
#ifndef __CUDA_ARCH__
    code.serve_on_host = &cpu::server<traits>::serve_lease;
#endif
  }
  return code;
}

template <class... Requests, class Handler>
runtime<Requests...> start_with(device where, const Handler& handler, const options& settings,
                                const overrides& fakes) {
  if constexpr (check_handler<Handler, Requests...>()) {
    const auto state = std::make_unique<typename state_of<Handler>::type>();
    return runtime<Requests...>{start_runtime(
        {describe<true, Handler, Requests...>(where), std::addressof(handler), state.get()}, where,
        settings, fakes)};
  } else {
    return {};
  }
}

}  // namespace vigil::detail::inline VIGIL_DETAIL_COMPILER

namespace vigil::inline VIGIL_DETAIL_COMPILER {

/// Starts serving `Requests` with a copy of `handler`, and returns once every channel answers.
/// Throws `vigil::error`.
template <class... Requests, class Handler>
[[nodiscard]] auto start(device where, const Handler& handler, const options& settings = {}) {
  return detail::start_with<Requests...>(where, handler, settings, {});
}

/// Prepares to run the same handler by ordinary launches. Of the options, `grid_blocks`, the
/// timeouts, `wait` and `cores` apply. Throws `vigil::error`, as it does for the host back end.
template <class... Requests, class Handler>
[[nodiscard]] auto make_launcher(device where, const Handler& handler,
                                 const options& settings = {}) {
  if constexpr (detail::check_handler<Handler, Requests...>()) {
    const auto state = std::make_unique<typename detail::state_of<Handler>::type>();
    return launcher<Requests...>{
        detail::start_launcher({detail::describe<false, Handler, Requests...>(where),
                                std::addressof(handler), state.get()},
                               where, settings)};
  } else {
    return launcher<Requests...>{nullptr};
  }
}

}  // namespace vigil::inline VIGIL_DETAIL_COMPILER

#undef VIGIL_DETAIL_COMPILER
