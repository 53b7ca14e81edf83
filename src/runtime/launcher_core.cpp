#include "runtime/launcher_core.hpp"

#include <array>
#include <cstring>
#include <utility>

#include "os/deadline.hpp"
#include "os/fail.hpp"
#include "runtime/matrix_mismatch.hpp"

namespace vigil::detail {

launcher_core::launcher_core(device gpu, handler_copy handler, const options& settings)
    : handler_(std::move(handler)),
      home_(context::of_caller(gpu)),
      settings_(settings),
      request_(std::size_t{handler_.code.shape.request_pitch} * cell_payload_bytes),
      reply_(gpu, memory_kind::mapped, handler_.code.shape.reply_pitch, sizeof(cell)),
      control_(gpu, memory_kind::mapped, sizeof(control_block)),
      state_(gpu, memory_kind::device, handler_.initial_state.size()),
      grid_memory_(gpu, memory_kind::device, handler_.code.grid_bytes),
      block_data_(gpu, memory_kind::device, handler_.code.block_data_bytes),
      streams_(gpu, handler_, settings) {
  state_.upload(handler_.initial_state.data(), handler_.initial_state.size());
  for (const request_kind& kind : handler_.kinds()) {
    launch_shape shape{
        kind.team == scope::grid ? grid_team_blocks(gpu, handler_.code, settings) : 1,
        kind.team >= scope::block ? handler_.code.threads : 32, handler_.code.shared_bytes};
    const bool is_cluster = clusters_that_fit(gpu, kind.one_shot_cluster, shape) > 0;
    shape.cluster_blocks = is_cluster ? shape.blocks : 0;
    kernels_.emplace_back(gpu, is_cluster ? kind.one_shot_cluster : kind.one_shot, shape,
                          "options::grid_blocks");
  }
  reclaimer::instance().add_user(*this);
}

launcher_core::~launcher_core() {
  reclaimer::instance().remove_user(*this);
  cuda_worker::post([home = home_, stream = stream_.release()] {
    destroy_stream(home, stream);
    return cuda_worker::retry_after{};
  });
}

outcome launcher_core::call(std::uint32_t kind, const void* request, std::span<std::byte> response,
                            optional_timeout timeout) {
  if (is_inherited()) return {status::stopped};
  const std::chrono::nanoseconds limit = timeout.value_or(settings_.timeout);
  waiter wait{limit, settings_.wait};
  if (!wait_until_idle(wait)) return {status::full};
  std::memcpy(request_.data(), request, handler_.kinds()[kind].request_bytes);
  ++begun_;

  if (limit == no_timeout) {
    advance(kind, true);
  } else {
    // If this job outlasts the call, `close` keeps the object for it.
    cuda_worker::post([this, kind, began = steady_clock::now()] {
      return advance(kind, false) ? cuda_worker::retry_after{} : backoff(began);
    });
    if (!wait_until_idle(wait)) {
      timed_out_ = begun_.load();
      return {status::timed_out};
    }
  }
  if (thrown_) std::rethrow_exception(thrown_);
  if (const auto cause = explain_mismatch(*static_cast<const control_block*>(control_.data())))
    fail("{}", *cause);

  outcome ending;
  std::uint32_t unpacked = 0;
  read_reply(static_cast<const cell*>(reply_.data()), cell_header::first_stamp, unpacked,
             response_bytes<>{response}, ending);
  return ending;
}

void launcher_core::close(std::shared_ptr<launcher_core> core) {
  arch::store_word(static_cast<std::uint64_t*>(core->control_.data()), control_stop);
  if (core->ended_ == core->begun_) return;
  cuda_worker::post([self = std::move(core), began = steady_clock::now()] {
    return self->ended_ == self->begun_ ? cuda_worker::retry_after{} : backoff(began);
  });
}

bool launcher_core::wait_until_idle(waiter& wait) const {
  return wait.until([&] { return ended_ == begun_; });
}

bool launcher_core::advance(std::uint32_t kind, bool may_block) {
  thrown_ = nullptr;
  try {
    const context_scope active{home_};
    if (std::exchange(launched_, begun_) != begun_) {
      const launch_params params{static_cast<const std::uint64_t*>(control_.data()),
                                 static_cast<cell*>(reply_.data()),
                                 state_.data(),
                                 grid_memory_.data(),
                                 block_data_.data(),
                                 handler_.code.initialised_kinds,
                                 loaded_,
                                 streams_.table()};
      const bool on_grid = handler_.kinds()[kind].team == scope::grid;
      kernels_[kind].launch(on_grid ? launch_mode::cooperative : launch_mode::plain, stream_.get(),
                            {&params, handler_.storage.data(), request_.data()});
      loaded_ |= on_grid;
    }
    if (!may_block && cudaStreamQuery(stream_.get()) == cudaErrorNotReady) return false;
    check(cudaStreamSynchronize(stream_.get()), "run the handler");
  } catch (const error&) {
    thrown_ = std::current_exception();
  }
  ++ended_;
  return true;
}

outcome launch_and_wait(launcher_core& core, std::uint32_t kind, const void* request,
                        std::span<std::byte> response, optional_timeout timeout) {
  return core.call(kind, request, response, timeout);
}

}  // namespace vigil::detail
