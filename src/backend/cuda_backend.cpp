#include <optional>

#include "backend/backend.hpp"
#include "backend/kernel.hpp"
#include "cuda/calls.hpp"
#include "os/fail.hpp"

namespace vigil::detail {
namespace {

class cuda_backend final : public backend {
 public:
  cuda_backend(device gpu, const handler_copy& handler, const options& settings)
      : home_(context::of_caller(gpu)),
        handler_(handler),
        kernel_(gpu, handler.code.resident,
                {settings.channels.value_or(1) +
                     (handler.has_grid() ? grid_team_blocks(gpu, settings) : 0),
                 handler.code.threads, handler.code.shared_bytes},
                handler.has_grid() ? "options::grid_blocks" : "options::channels") {
    if (handler.has_grid()) {
      mode_ = launch_mode::cooperative;
    } else if (attribute(gpu, cudaDevAttrComputeCapabilityMajor) >= 9) {
      // The successor becomes resident early, before a busy neighbour can take its place.
      mode_ = launch_mode::overlapping;
    }
  }

  ~cuda_backend() override { destroy_stream(home_, stream_.release()); }

  void launch(const lease_params& params) override {
    if (!on_keeper_) on_keeper_.emplace(home_);
    kernel_.launch(mode_, stream_.get(), {&params, handler_.storage.data()});
  }

  activity query() override {
    if (!on_keeper_) return {};
    const cudaError_t state = cudaStreamQuery(stream_.get());
    if (state == cudaSuccess || state == cudaErrorNotReady) return {state == cudaErrorNotReady, {}};
    return {false, "the kernel died of " + explain(state)};
  }

 private:
  context home_;
  const handler_copy& handler_;
  loaded_kernel kernel_;
  launch_mode mode_ = launch_mode::plain;
  stream_handle stream_ = make_stream();
  std::optional<context_scope> on_keeper_;
};

}  // namespace

std::unique_ptr<backend> make_cuda_backend(device gpu, const handler_copy& handler,
                                           const options& settings) {
  if (handler.code.resident.address == nullptr) {
    fail(
        "this handler has no GPU code; compile the file that calls vigil::start with nvcc (name "
        "it .cu), or use vigil::device::host()");
  }
  if (attribute(gpu, cudaDevAttrUnifiedAddressing) == 0 ||
      attribute(gpu, cudaDevAttrCanMapHostMemory) == 0) {
    fail("this GPU cannot map host memory into a unified address space; use another");
  }
  return std::make_unique<cuda_backend>(gpu, handler, settings);
}

}  // namespace vigil::detail
