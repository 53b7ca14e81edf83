#include "kernel_fit.hpp"

#include <algorithm>
#include <utility>
#include <vigil/detail/program.hpp>

#include "cuda_calls.hpp"
#include "fail.hpp"

namespace vigil::detail {

unsigned grid_team_blocks(device gpu, const options& settings) {
  if (attribute(gpu, cudaDevAttrCooperativeLaunch) == 0) {
    fail("this GPU or its driver mode has no cooperative launch; use vigil::block handlers");
  }
  const auto sms = static_cast<unsigned>(attribute(gpu, cudaDevAttrMultiProcessorCount));
  const unsigned blocks = settings.grid_blocks.value_or(std::max(sms / 2, 1U));
  if (blocks < 1 || blocks > max_grid_blocks) {
    fail("options::grid_blocks is {}; choose 1 to {}", blocks, max_grid_blocks);
  }
  return blocks;
}

void load_and_fit(device gpu, const kernel_shape& shape, std::string_view option) {
  cudaFuncAttributes kernel{};
  check(cudaFuncGetAttributes(&kernel, shape.kernel), "load the handler's kernel");

  const auto shared_limit =
      static_cast<std::size_t>(attribute(gpu, cudaDevAttrMaxSharedMemoryPerBlockOptin));
  const std::size_t shared_bytes = shape.shared_bytes + kernel.sharedSizeBytes;
  if (shared_bytes > shared_limit) {
    fail(
        "the handler needs {} bytes of shared memory for its state and messages, and a block of "
        "this GPU has {}; move {} bytes of the state to a vigil::buffer",
        shared_bytes, shared_limit, shared_bytes - shared_limit);
  }
  check(cudaFuncSetAttribute(shape.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(shape.shared_bytes)),
        "reserve shared memory");

  int per_sm = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
            &per_sm, shape.kernel, static_cast<int>(shape.threads), shape.shared_bytes),
        "work out the kernel's occupancy");
  const int sms = attribute(gpu, cudaDevAttrMultiProcessorCount);
  if (std::cmp_greater(shape.blocks, per_sm * sms)) {
    fail(
        "the kernel needs {} resident blocks of {} threads, {} registers a thread and {} bytes of "
        "shared memory, and this GPU holds {} ({} on each of {} SMs); lower {} or "
        "Handler::block_threads",
        shape.blocks, shape.threads, kernel.numRegs, shared_bytes, per_sm * sms, per_sm, sms,
        option);
  }
}

void launch_kernel(const kernel_shape& shape, cudaLaunchAttributeID flag, cudaStream_t stream,
                   void** arguments) {
  cudaLaunchAttribute extra{};
  extra.id = flag;
  if (flag == cudaLaunchAttributeCooperative) {
    extra.val.cooperative = 1;
  } else {
    extra.val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config{
      shape.blocks, shape.threads, shape.shared_bytes,
      stream,       &extra,        flag != cudaLaunchAttributeIgnore ? 1U : 0U};
  check(cudaLaunchKernelExC(&config, shape.kernel, arguments), "launch the handler's kernel");
}

}  // namespace vigil::detail
