#include <array>
#include <cstring>
#include <utility>
#include <vigil/detail/allocation.hpp>
#include <vigil/detail/cpu_port.hpp>
#include <vigil/detail/launch_program.hpp>

#include "cuda_calls.hpp"
#include "fail.hpp"
#include "kernel_fit.hpp"
#include "launch_thread.hpp"
#include "process.hpp"
#include "set_up.hpp"
#include "settings.hpp"

namespace vigil::detail {

/// A handler's kernels and their memory. Making, launching and destroying it may all block.
class loaded_kernels {
 public:
  loaded_kernels(device gpu, program code, std::vector<one_shot> kernels, const options& settings)
      : code_(std::move(code)),
        kernels_(std::move(kernels)),
        request_(std::size_t{code_.request_cells} * cell_payload_bytes),
        reply_(gpu, memory_kind::mapped, code_.reply_cells, sizeof(cell)),
        control_(gpu, memory_kind::mapped, sizeof(std::uint64_t)),
        state_(gpu, memory_kind::device, code_.initial_state.size),
        grid_memory_(gpu, memory_kind::device, code_.grid_bytes),
        plan_{static_cast<const std::uint64_t*>(control_.data()), static_cast<cell*>(reply_.data()),
              state_.data(), grid_memory_.data()},
        grid_blocks_(code_.has_grid ? grid_team_blocks(gpu, settings) : 0) {
    state_.upload(code_.initial_state.storage.get(), code_.initial_state.size);
    for (const one_shot& kernel : kernels_) {
      load_and_fit(gpu, shape_of(kernel), "options::grid_blocks");
    }
    const std::scoped_lock lock{home_.mutex};
    home_.retired_memory.protect(code_.handler);
  }
  loaded_kernels(const loaded_kernels&) = delete;
  loaded_kernels& operator=(const loaded_kernels&) = delete;

  ~loaded_kernels() {
    const std::scoped_lock lock{home_.mutex};
    home_.retired_memory.unprotect(code_.handler);
  }

  void set_request(std::uint32_t kind, const void* request) {
    kind_ = kind;
    std::memcpy(request_.data(), request, kernels_[kind].request_bytes);
  }

  void launch_and_synchronise() {
    const one_shot& kernel = kernels_[kind_];
    std::array<void*, 3> arguments{&plan_, code_.handler.storage.get(), request_.data()};
    launch_kernel(shape_of(kernel),
                  kernel.on_grid ? cudaLaunchAttributeCooperative : cudaLaunchAttributeIgnore,
                  stream_.get(), arguments.data());
    check(cudaStreamSynchronize(stream_.get()), "run the handler");
  }

  [[nodiscard]] const cell* reply() const { return plan_.reply; }
  void request_stop() {
    cpu::store_word(static_cast<std::uint64_t*>(control_.data()), control_stop);
  }

 private:
  [[nodiscard]] kernel_shape shape_of(const one_shot& kernel) const {
    return {kernel.kernel, kernel.on_grid ? grid_blocks_ : 1, kernel.threads, 0};
  }

  process& home_ = process::current();
  program code_;
  std::vector<one_shot> kernels_;
  std::uint32_t kind_ = 0;
  std::vector<std::byte> request_;
  allocation reply_;
  allocation control_;
  allocation state_;
  allocation grid_memory_;
  launch_plan plan_;
  unsigned grid_blocks_;
  stream_handle stream_ = make_stream();
};

class launch_pad {
 public:
  launch_pad(device gpu, std::shared_ptr<loaded_kernels> kernels, const options& settings)
      : gpu_(gpu),
        settings_(settings),
        kernels_(*kernels),
        thread_(gpu, settings, [owned = std::move(kernels)] { owned->launch_and_synchronise(); }) {}
  launch_pad(const launch_pad&) = delete;
  launch_pad& operator=(const launch_pad&) = delete;

  ~launch_pad() {
    if (!thread_.is_inherited()) kernels_.request_stop();
  }

  launch_outcome launch_and_wait(std::uint32_t kind, const void* request,
                                 optional_timeout timeout) {
    if (thread_.is_inherited()) return {status::stopped};
    const std::chrono::nanoseconds limit = timeout.value_or(settings_.timeout);
    waiter wait{limit, settings_.wait};
    if (!thread_.wait_until_idle(wait)) return {status::full};
    kernels_.set_request(kind, request);
    if (limit == no_timeout && is_current(gpu_)) {
      kernels_.launch_and_synchronise();
    } else if (!thread_.run(wait)) {
      return {status::timed_out};
    }
    return {status::ok, kernels_.reply()};
  }

 private:
  static bool is_current(device gpu) {
    int current = 0;
    check(cudaGetDevice(&current), "find the current GPU");
    return current == gpu.ordinal();
  }

  device gpu_;
  options settings_;
  loaded_kernels& kernels_;  ///< The thread owns them, and may outlive this.
  launch_thread thread_;
};

std::shared_ptr<launch_pad> make_launch_pad(device where, const program& code,
                                            const std::vector<one_shot>& kernels,
                                            const options& settings) {
  if (!where.is_cuda() || kernels.empty()) {
    fail("a launcher needs a GPU and a handler compiled with nvcc; use vigil::start on the host");
  }
  check_waiting_options(settings);
  auto loaded =
      set_up<loaded_kernels>(where, settings.setup_timeout, where, code, kernels, settings);
  return std::make_shared<launch_pad>(where, std::move(loaded), settings);
}

launch_outcome launch_and_wait(launch_pad& pad, std::uint32_t kind, const void* request,
                               optional_timeout timeout) {
  return pad.launch_and_wait(kind, request, timeout);
}

}  // namespace vigil::detail
