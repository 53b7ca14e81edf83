#pragma once

#include <cstring>
#include <memory>
#include <span>
#include <utility>
#include <vigil/measure.hpp>
#include <vigil/start.hpp>

#include "../wide/one_node_graph.hpp"

namespace bench {

enum class fetch_style : std::uint8_t {
  direct,  ///< Every block reads all of its team's requests from mapped memory.
  staged   ///< Each block copies a part to device memory, so that a request crosses the bus once.
};

/// How a launch spreads its requests.
struct launch_shape {
  std::uint32_t per_team;
  fetch_style fetch;
};

struct launched_batch {
  const vigil::detail::chunk* requests;
  vigil::detail::chunk* staging;
  std::uint32_t count;
  launch_shape shape;
};

/// Each cluster is a team, and serves its part of the requests as one batch.
template <class Traits, class Request>
__global__ void __launch_bounds__(Traits::threads, 1)
    serve_in_teams(const __grid_constant__ vigil::detail::launch_params params,
                   const __grid_constant__ typename Traits::handler handler,
                   const __grid_constant__ launched_batch batch) {
  using namespace vigil::detail;
  static_assert(sizeof(Request) % sizeof(chunk) == 0);
  constexpr std::uint32_t blocks = Traits::handler::grid_blocks;
  constexpr std::uint32_t each = sizeof(Request) / sizeof(chunk);
  constexpr std::uint32_t pitch = batch_pitch<Request> / sizeof(chunk);
  const std::uint32_t first = blockIdx.x / blocks * batch.shape.per_team;
  const std::uint32_t count = least(batch.shape.per_team, batch.count - first);

  const auto fetch = [&](const team_context& me, std::byte* room) {
    const chunk* source = batch.requests + first * each;
    if (batch.shape.fetch == fetch_style::staged) {
      chunk* staged = batch.staging + first * each;
      copy_chunks(
          count * each, me.block_index * Traits::threads + threadIdx.x, blocks * Traits::threads,
          [=](std::uint32_t i) { return staged + i; }, [=](std::uint32_t i) { return source + i; });
      gpu::sync_cluster();  // It releases this block's part, and acquires those of the others.
      source = staged;
    }
    copy_chunks(
        count * each, threadIdx.x, Traits::threads,
        [=](std::uint32_t i) {
          return reinterpret_cast<chunk*>(room) + i / each * pitch + i % each;
        },
        [=](std::uint32_t i) { return source + i; });
  };
  const auto target_of = [&](std::uint32_t i) {
    return reply_target{params.reply + (first + i) * cells_of<typename Request::response>,
                        cell_header::first_stamp};
  };
  gpu::one_shot_grid<Traits, Request>{params}.serve_batch(handler, count, fetch, target_of);
}

/// An engine that runs a handler's batches as one launch of a graph, with as many teams as the
/// requests need. The host polls the replies, and so does not wait for the end of the kernel.
/// No team waits for another, so those for which the GPU has no room simply run later.
template <class Handler, class Request>
class batched_launch {
 public:
  using response = typename Request::response;

  /// Whether the current GPU can run a team as a cluster.
  static bool is_supported() {
    cudaFuncAttributes built{};
    check(cudaFuncGetAttributes(&built, kernel()));
    if (built.ptxVersion < 90) return false;
    int clusters = 0;
    const bool asked =
        allow_teams() && cudaOccupancyMaxActiveClusters(
                             &clusters, kernel(), &team_config{1, nullptr}.get()) == cudaSuccess;
    static_cast<void>(cudaGetLastError());
    return asked && clusters > 0;
  }

  /// A launch has up to `capacity` requests. Only after `is_supported`, which prepares the kernel.
  batched_launch(vigil::device gpu, const Handler& handler, launch_shape shape, unsigned capacity,
                 unsigned streams)
      : handler_(handler),
        mailboxes_(bytes::on_device(gpu, teams_for(capacity, shape) * sizeof(mailbox))),
        block_data_(bytes::on_device(gpu, vigil::detail::saved_registers_offset<traits>(blocks))),
        states_(
            bytes::on_device(gpu, std::max(streams, 1U) * sizeof(typename traits::stream_state))),
        staging_(chunks::on_device(gpu, capacity * request_chunks)),
        requests_(chunks::mapped(gpu, capacity * request_chunks)),
        replies_(vigil::buffer<cell>::mapped(gpu, capacity * reply_cells)),
        control_(vigil::buffer<vigil::detail::control_block>::mapped(gpu, 1)),
        params_{&control_.view().data()->control,
                replies_.view().data(),
                nullptr,
                mailboxes_.view().data(),
                block_data_.view().data(),
                0,
                false,
                {states_.view().data(), streams}},
        batch_{requests_.view().data(), staging_.view().data(), 1, shape} {
    if (shape.per_team > Handler::max_batch) throw std::logic_error{"a team's batch is too large"};
    // The first launch runs the handler's `load`, on one team and for a request that is all zero.
    launch_kernel();
    queue_.finish();
    answered_ = 1;
    prepare();
    reset_streams();
    params_.loaded = true;
    batch_.count = capacity;
    graph_ = std::make_unique<one_node_graph>(queue_, [&] { launch_kernel(); });
  }

  /// The states begin as zeros, which is what a `stream_state` without initialisers is.
  void reset_streams() {
    check(cudaMemsetAsync(states_.view().data(), 0, states_.size(), queue_.get()));
    queue_.finish();
  }

  void prepare() {
    std::fill_n(reply_memory_.begin(), std::exchange(answered_, 0) * reply_cells, cell{});
  }

  void begin(std::span<const Request> requests, std::span<response> answers) {
    if (requests.size_bytes() > request_memory_.size_bytes())
      throw std::logic_error{"a launch has too many requests"};
    std::memcpy(request_memory_.data(), requests.data(), requests.size_bytes());
    answers_ = answers.first(requests.size());
    if (requests.size() != batch_.count) {
      batch_.count = requests.size();
      const void* arguments[] = {&params_, &handler_, &batch_};
      graph_->change(teams_for(batch_.count, batch_.shape) * blocks, arguments);
    }
    graph_->launch();
  }

  std::size_t answered() {
    using namespace vigil::detail;
    for (; answered_ < answers_.size(); ++answered_) {
      alignas(16) response answer;
      const response_bytes<sizeof answer, true> room{
          std::as_writable_bytes(std::span<response, 1>{&answer, 1})};
      std::uint32_t unpacked = 0;
      outcome ending;
      const cell* slot = &reply_memory_[answered_ * reply_cells];
      if (!read_reply(slot, cell_header::first_stamp, unpacked, room, ending)) break;
      vigil::sampler::check(ending.state == vigil::status::ok);
      answers_[answered_] = answer;
    }
    return answered_;
  }

 private:
  using traits = vigil::detail::clustered<vigil::detail::handler_traits<Handler, Request>>;
  using mailbox = vigil::detail::gpu::grid_mailbox<traits>;
  using cell = vigil::detail::cell;
  using bytes = vigil::buffer<std::byte>;
  using chunks = vigil::buffer<vigil::detail::chunk>;
  static constexpr unsigned blocks = Handler::grid_blocks;
  static constexpr std::size_t request_chunks = sizeof(Request) / sizeof(vigil::detail::chunk);
  static constexpr std::size_t reply_cells = vigil::detail::cells_of<response>;
  static constexpr std::size_t shared_bytes = vigil::detail::gpu::block_memory_offset<traits> +
                                              sizeof(vigil::detail::gpu::one_shot_memory<traits>);
  static_assert(traits::team_fits_cluster &&
                !vigil::detail::has_initialisers<typename traits::stream_state>);

  /// A launch of that many teams.
  class team_config {
   public:
    team_config(unsigned teams, cudaStream_t queue)
        : config_{teams * blocks, traits::threads, shared_bytes, queue, &cluster_, 1} {
      cluster_.id = cudaLaunchAttributeClusterDimension;
      cluster_.val.clusterDim = {blocks, 1, 1};
    }
    team_config(const team_config&) = delete;
    team_config& operator=(const team_config&) = delete;

    [[nodiscard]] const cudaLaunchConfig_t& get() const { return config_; }

   private:
    cudaLaunchAttribute cluster_{};
    cudaLaunchConfig_t config_;
  };

  static const void* kernel() {
    return reinterpret_cast<const void*>(serve_in_teams<traits, Request>);
  }

  static bool allow_teams() {
    const auto set = [](cudaFuncAttribute attribute, int value) {
      return cudaFuncSetAttribute(kernel(), attribute, value) == cudaSuccess;
    };
    return set(cudaFuncAttributeNonPortableClusterSizeAllowed, 1) &&
           set(cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  }

  static unsigned teams_for(unsigned requests, launch_shape shape) {
    return (requests + shape.per_team - 1) / shape.per_team;
  }

  void launch_kernel() {
    const team_config config{teams_for(batch_.count, batch_.shape), queue_.get()};
    void* arguments[] = {&params_, &handler_, &batch_};
    check(cudaLaunchKernelExC(&config.get(), kernel(), arguments));
  }

  Handler handler_;
  bytes mailboxes_;
  bytes block_data_;
  bytes states_;
  chunks staging_;
  chunks requests_;
  vigil::buffer<cell> replies_;
  vigil::buffer<vigil::detail::control_block> control_;
  std::span<vigil::detail::chunk> request_memory_ = requests_.span();
  std::span<cell> reply_memory_ = replies_.span();
  vigil::detail::launch_params params_;
  launched_batch batch_;
  std::span<response> answers_;
  std::size_t answered_ = 0;
  stream queue_{true};
  std::unique_ptr<one_node_graph> graph_;
};

/// The shapes that differ from each other for up to that many requests.
inline std::vector<launch_shape> launch_shapes(unsigned capacity) {
  std::vector<launch_shape> shapes;
  for (const std::uint32_t per_team : {8, 16, 32}) {
    shapes.push_back({per_team, fetch_style::direct});
    shapes.push_back({per_team, fetch_style::staged});
    if (per_team >= capacity) break;
  }
  return shapes;
}

}  // namespace bench
