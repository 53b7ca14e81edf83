#include <array>

#include "backend.hpp"
#include "cuda_calls.hpp"
#include "fail.hpp"
#include "kernel_fit.hpp"

namespace vigil::detail {
namespace {

class cuda_backend final : public backend {
 public:
  cuda_backend(device gpu, const program& code, const options& settings)
      : gpu_(gpu),
        handler_(code.handler.storage.get()),
        shape_{code.kernel, settings.channels.value_or(1), code.block_threads, code.shared_bytes} {
    if (attribute(gpu, cudaDevAttrUnifiedAddressing) == 0 ||
        attribute(gpu, cudaDevAttrCanMapHostMemory) == 0) {
      fail("this GPU cannot map host memory into a unified address space; use another");
    }
    if (code.has_grid) {
      shape_.blocks += grid_team_blocks(gpu, settings);
      // Nothing else guarantees that blocks make progress together.
      flag_ = cudaLaunchAttributeCooperative;
    } else if (attribute(gpu, cudaDevAttrComputeCapabilityMajor) >= 9) {
      // The successor becomes resident early, before a busy neighbour can take its place.
      flag_ = cudaLaunchAttributeProgrammaticStreamSerialization;
    }
    load_and_fit(gpu, shape_, code.has_grid ? "options::grid_blocks" : "options::channels");
    stream_ = make_stream();
  }

  void launch(const lease_plan& plan) override {
    if (plan.number == 1) adopt_thread(gpu_);
    lease_plan argument = plan;
    std::array<void*, 2> arguments{&argument, handler_};
    launch_kernel(shape_, flag_, stream_.get(), arguments.data());
  }

  activity query() override {
    const cudaError_t state = cudaStreamQuery(stream_.get());
    if (state == cudaSuccess || state == cudaErrorNotReady) return {state == cudaErrorNotReady, {}};
    return {false, "the kernel died of " + explain(state)};
  }

 private:
  device gpu_;
  void* handler_;
  kernel_shape shape_;
  cudaLaunchAttributeID flag_ = cudaLaunchAttributeIgnore;
  stream_handle stream_;
};

}  // namespace

std::unique_ptr<backend> make_cuda_backend(device gpu, const program& code,
                                           const options& settings) {
  if (code.kernel == nullptr) {
    fail(
        "this handler has no GPU code; compile the file that calls vigil::start with nvcc (name "
        "it .cu), or use vigil::device::host()");
  }
  return std::make_unique<cuda_backend>(gpu, code, settings);
}

}  // namespace vigil::detail
