#pragma once

#include <cstring>
#include <memory>
#include <vigil/start.hpp>

#include "one_node_graph.hpp"

namespace bench {

enum class launch_style : std::uint8_t {
  direct,            ///< The request is the kernel's parameter.
  graph,             ///< The same, set anew in a graph's one node.
  graph_from_memory  ///< A graph that never changes reads the request from mapped memory.
};

template <class Traits, class Request>
__global__ void __launch_bounds__(Traits::threads, 1)
    serve_from_memory(const __grid_constant__ vigil::detail::launch_params params,
                      const __grid_constant__ typename Traits::handler handler,
                      const vigil::detail::chunked<Request>* request) {
  __shared__ vigil::detail::chunked<Request> own;
  own.copy_from(*request, threadIdx.x, Traits::threads);
  vigil::detail::gpu::one_shot_grid<Traits, Request>{params}.serve(handler, *own.get());
}

/// A wide handler's device code as one launch for each request, as a cluster where that can be. The
/// host polls the reply, and so waits neither for `prepare` nor for the end of the kernel.
template <class Handler, class Timed, class... Others>
class fused_launch {
 public:
  fused_launch(vigil::device gpu, const Handler& handler, launch_style style)
      : handler_(handler),
        style_(style),
        grid_(bytes::on_device(gpu, sizeof(vigil::detail::gpu::grid_mailbox<traits>))),
        blocks_(bytes::on_device(gpu, vigil::detail::saved_registers_offset<traits>(blocks))),
        mapped_(vigil::buffer<mapped_memory>::mapped(gpu, 1)),
        params_{&mapped().control,
                mapped().reply,
                nullptr,
                grid_.view().data(),
                blocks_.view().data(),
                0,
                false} {
    cudaFuncAttributes built{};
    check(cudaFuncGetAttributes(&built, vigil::detail::gpu::one_shot_kernel<traits, Timed>));
    as_cluster_ = traits::team_fits_cluster && built.ptxVersion >= 90;
    allow_cluster(kernel_for<Timed>());
    (allow_cluster(kernel_for<Others>()), ...);
    allow_cluster(memory_kernel());

    // The first launch runs the handler's `load`.
    launch_timed(Timed{}, style_ == launch_style::graph_from_memory);
    queue_.synchronize();
    params_.loaded = true;
    if (style != launch_style::direct) {
      graph_ = std::make_unique<one_node_graph>(
          queue_, [&] { launch_timed(Timed{}, style == launch_style::graph_from_memory); });
    }
    clear_reply();
  }

  typename Timed::response call(const Timed& request) {
    if (!graph_) {
      launch_timed(request, false);
    } else {
      if (style_ == launch_style::graph) {
        const void* arguments[] = {&params_, &handler_, &request};
        graph_->change(blocks, arguments);
      } else {
        std::memcpy(mapped().request.storage, &request, sizeof request);
      }
      graph_->launch();
    }
    return await_reply<typename Timed::response>();
  }

  /// For another request, which is not timed.
  template <class Request>
  void run(const Request& request) {
    launch(kernel_for<Request>(), &request);
    queue_.synchronize();
    clear_reply();
  }

  /// Between two calls.
  void clear_reply() { std::ranges::fill(mapped().reply, vigil::detail::cell{}); }

 private:
  using traits = vigil::detail::handler_traits<Handler, Timed, Others...>;
  using clustered =
      std::conditional_t<traits::team_fits_cluster, vigil::detail::clustered<traits>, traits>;
  using bytes = vigil::buffer<std::byte>;
  static constexpr unsigned blocks = Handler::grid_blocks;

  struct mapped_memory {
    alignas(128) vigil::detail::cell reply[traits::reply_cells];
    alignas(128) vigil::detail::chunked<Timed> request;
    alignas(128) std::uint64_t control;
  };

  mapped_memory& mapped() { return mapped_.span()[0]; }

  template <class Request>
  [[nodiscard]] const void* kernel_for() const {
    using vigil::detail::gpu::one_shot_kernel;
    return reinterpret_cast<const void*>(as_cluster_ ? one_shot_kernel<clustered, Request>
                                                     : one_shot_kernel<traits, Request>);
  }

  [[nodiscard]] const void* memory_kernel() const {
    return reinterpret_cast<const void*>(as_cluster_ ? serve_from_memory<clustered, Timed>
                                                     : serve_from_memory<traits, Timed>);
  }

  void allow_cluster(const void* kernel) const {
    if (as_cluster_)
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  }

  void launch_timed(const Timed& request, bool from_memory) {
    const void* address = &mapped().request;
    launch(from_memory ? memory_kernel() : kernel_for<Timed>(),
           from_memory ? static_cast<const void*>(&address) : &request);
  }

  /// A cooperative launch would be slower, and other kernels here never keep the blocks apart for
  /// long.
  void launch(const void* kernel, const void* last_argument) {
    cudaLaunchAttribute cluster{};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {blocks, 1, 1};
    const cudaLaunchConfig_t config{
        blocks,       traits::threads, sizeof(vigil::detail::gpu::one_shot_memory<traits>),
        queue_.get(), &cluster,        as_cluster_ ? 1U : 0U};
    const void* arguments[] = {&params_, &handler_, last_argument};
    check(cudaLaunchKernelExC(&config, kernel, const_cast<void**>(arguments)));
  }

  template <class Response>
  Response await_reply() {
    using namespace vigil::detail;
    alignas(16) Response response;
    const response_bytes<sizeof response, true> room{
        std::as_writable_bytes(std::span<Response, 1>{&response, 1})};
    std::uint32_t unpacked = 0;
    outcome ending;
    waiter wait{std::chrono::seconds{10}, vigil::wait_policy::spin};
    if (!wait.until([&] {
          return read_reply(mapped().reply, cell_header::first_stamp, unpacked, room, ending);
        })) {
      throw std::runtime_error{"a baseline's kernel did not answer; run vigil-bench doctor"};
    }
    return response;
  }

  Handler handler_;
  launch_style style_;
  bytes grid_;
  bytes blocks_;
  vigil::buffer<mapped_memory> mapped_;
  vigil::detail::launch_params params_;
  bool as_cluster_ = false;
  stream queue_{true};
  std::unique_ptr<one_node_graph> graph_;
};

}  // namespace bench
