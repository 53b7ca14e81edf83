#include <optional>
#include <utility>

#include "backend/backend.hpp"
#include "backend/canary.hpp"
#include "backend/kernel.hpp"
#include "backend/sm_budget.hpp"
#include "cuda/calls.hpp"
#include "os/fail.hpp"

namespace vigil::detail {
namespace {

unsigned lease_blocks(device gpu, const handler_copy& handler, const options& settings) {
  return settings.channels.value_or(1) +
         (handler.has_grid() ? grid_team_blocks(gpu, handler.code, settings) : 0);
}

/// Whether two leases leave half of the SMs to other kernels.
bool is_small(device gpu, unsigned blocks) {
  return std::cmp_less_equal(4 * blocks, attribute(gpu, cudaDevAttrMultiProcessorCount));
}

class cuda_backend final : public backend {
 public:
  cuda_backend(device gpu, const handler_copy& handler, const options& settings, unsigned blocks)
      : home_(context::of_caller(gpu)),
        handler_(handler),
        kernel_(gpu, handler.code.resident,
                {blocks, handler.code.threads, handler.code.shared_bytes,
                 settings.own_sms.value_or(handler.code.grid_blocks != 0 && is_small(gpu, blocks))},
                handler.has_grid() ? "grid_blocks" : "options::channels"),
        budget_(gpu, kernel_.sms(),
                attribute(gpu, cudaDevAttrComputeCapabilityMajor) >= 9 &&
                    settings.overlap.value_or(!handler.has_grid() || is_small(gpu, blocks))) {
    if (kernel_.constant_bytes() != 0 && !handler.code.fixed_constants) {
      fail(
          "the handler's file has {} bytes of __constant__ data, and a resident kernel does not "
          "see it change; keep what changes in a vigil::buffer or in the request, and for the rest "
          "add `static constexpr bool fixed_constants = true;` to the handler",
          kernel_.constant_bytes());
    }
  }

  ~cuda_backend() override { destroy_stream(home_, stream_.release()); }

  void launch(const lease_params& params) override {
    if (!on_keeper_) on_keeper_.emplace(home_);
    const void* handler = handler_.storage.data();
    // Another lease would stand in the way of the kernel that kept that one from its room.
    const std::uint64_t skipped = arch::load_word(&params.reports->skipped);
    if (std::exchange(skipped_, skipped) != skipped) canary_.await_room(kernel_, handler);

    const bool overlap =
        canary_.allows_overlap(kernel_, handler, std::chrono::nanoseconds{params.length_ns},
                               budget_.has_company()) &&
        budget_.overlaps();
    kernel_.launch(overlap ? launch_mode::overlapping : launch_mode::plain, stream_.get(),
                   {&params, handler});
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
  sm_budget budget_;
  std::uint64_t skipped_ = 0;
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
  return std::make_unique<cuda_backend>(gpu, handler, settings,
                                        lease_blocks(gpu, handler, settings));
}

}  // namespace vigil::detail
