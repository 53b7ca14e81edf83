#include <array>
#include <utility>
#include <vigil/detail/allocation.hpp>
#include <vigil/detail/launch_program.hpp>

#include "cuda_calls.hpp"
#include "fail.hpp"
#include "kernel_fit.hpp"
#include "process.hpp"

namespace vigil::detail {

class launch_pad {
 public:
  launch_pad(device gpu, program code, std::vector<one_shot> kernels, const options& settings)
      : gpu_(gpu),
        code_(std::move(code)),
        kernels_(std::move(kernels)),
        reply_(gpu, memory_kind::mapped, code_.reply_cells, sizeof(cell)),
        control_(gpu, memory_kind::device, sizeof(std::uint64_t)),
        state_(gpu, memory_kind::device, code_.initial_state.size),
        grid_memory_(gpu, memory_kind::device, code_.grid_bytes),
        plan_{static_cast<const std::uint64_t*>(control_.data()), static_cast<cell*>(reply_.data()),
              state_.data(), grid_memory_.data()} {
    state_.upload(code_.initial_state.storage.get(), code_.initial_state.size);
    run_on_device(gpu, [&] {
      const holds_paused paused;
      if (code_.has_grid) grid_blocks_ = grid_team_blocks(gpu, settings);
      for (const one_shot& kernel : kernels_) {
        load_and_fit(gpu, shape_of(kernel), "options::grid_blocks");
      }
      stream_ = make_stream();
    });
    const std::scoped_lock lock{home_.mutex};
    home_.retired_memory.protect(code_.handler);
  }
  launch_pad(const launch_pad&) = delete;
  launch_pad& operator=(const launch_pad&) = delete;

  ~launch_pad() {
    if (&home_ != &process::current()) return;
    const std::scoped_lock lock{home_.mutex};
    home_.retired_memory.unprotect(code_.handler);
  }

  const cell* launch_and_wait(std::uint32_t kind, const void* request) {
    int current = 0;
    check(cudaGetDevice(&current), "find the current GPU");
    if (current == gpu_.ordinal()) {
      run(kernels_[kind], request);
    } else {
      run_on_device(gpu_, [&] { run(kernels_[kind], request); });
    }
    return plan_.reply;
  }

 private:
  [[nodiscard]] kernel_shape shape_of(const one_shot& kernel) const {
    return {kernel.kernel, kernel.on_grid ? grid_blocks_ : 1, kernel.threads, 0};
  }

  void run(const one_shot& kernel, const void* request) {
    std::array<void*, 3> arguments{&plan_, code_.handler.storage.get(), const_cast<void*>(request)};
    launch_kernel(shape_of(kernel),
                  kernel.on_grid ? cudaLaunchAttributeCooperative : cudaLaunchAttributeIgnore,
                  stream_.get(), arguments.data());
    check(cudaStreamSynchronize(stream_.get()), "run the handler");
  }

  process& home_ = process::current();
  device gpu_;
  program code_;
  std::vector<one_shot> kernels_;
  allocation reply_;
  allocation control_;
  allocation state_;
  allocation grid_memory_;
  launch_plan plan_;
  unsigned grid_blocks_ = 0;
  stream_handle stream_;
};

std::shared_ptr<launch_pad> make_launch_pad(device where, program code,
                                            std::vector<one_shot> kernels,
                                            const options& settings) {
  if (!where.is_cuda() || kernels.empty()) {
    fail("a launcher needs a GPU and a handler compiled with nvcc; use vigil::start on the host");
  }
  return std::make_shared<launch_pad>(where, std::move(code), std::move(kernels), settings);
}

const cell* launch_and_wait(launch_pad& pad, std::uint32_t kind, const void* request) {
  return pad.launch_and_wait(kind, request);
}

}  // namespace vigil::detail
