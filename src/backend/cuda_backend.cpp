#include <optional>

#include "backend/backend.hpp"
#include "backend/canary.hpp"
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
    if (kernel_.constant_bytes() != 0 && !handler.code.fixed_constants) {
      fail(
          "the handler's file has {} bytes of __constant__ data, and a resident kernel does not "
          "see it change; keep what changes in a vigil::buffer or in the request, and for the rest "
          "add `static constexpr bool fixed_constants = true;` to the handler",
          kernel_.constant_bytes());
    }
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
    const bool overlap = canary_.allows_overlap(kernel_, handler_.storage.data(),
                                                std::chrono::nanoseconds{params.length_ns});
    kernel_.launch(mode_ == launch_mode::overlapping && !overlap ? launch_mode::plain : mode_,
                   stream_.get(), {&params, handler_.storage.data()});
  }

  activity query() override {
    if (!on_keeper_) return {};
    const cudaError_t state = cudaStreamQuery(stream_.get());
    // Unlike a query, this prints what handlers have passed to printf or assert.
    if (state != cudaErrorNotReady) static_cast<void>(cudaStreamSynchronize(stream_.get()));
    if (state == cudaSuccess || state == cudaErrorNotReady) return {state == cudaErrorNotReady, {}};
    return {false, "the kernel died of " + explain(state)};
  }

 private:
  context home_;
  const handler_copy& handler_;
  loaded_kernel kernel_;
  launch_mode mode_ = launch_mode::plain;
  stream_handle stream_ = make_stream();
  canary canary_{home_};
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
