#include "backend/kernel.hpp"

#include <algorithm>
#include <utility>

#include "cuda/calls.hpp"
#include "os/fail.hpp"

namespace vigil::detail {

unsigned grid_team_blocks(device gpu, const kernel_descriptor& code, const options& settings) {
  if (attribute(gpu, cudaDevAttrCooperativeLaunch) == 0) {
    fail("this GPU or its driver mode has no cooperative launch; use vigil::block handlers");
  }
  const auto sms = static_cast<unsigned>(attribute(gpu, cudaDevAttrMultiProcessorCount));
  const unsigned blocks = settings.grid_blocks.value_or(
      code.grid_blocks != 0 ? code.grid_blocks : std::max(sms / 2, 1U));
  if (blocks < 1 || blocks > max_grid_blocks) {
    fail("options::grid_blocks is {}; choose 1 to {}", blocks, max_grid_blocks);
  }
  return blocks;
}

loaded_kernel::loaded_kernel(device gpu, const kernel_symbol& symbol, launch_shape shape,
                             std::string_view option)
    : shape_(shape) {
  const auto found = static_cast<cudaError_t>(symbol.get_kernel(&kernel_, symbol.address));
  if (found == cudaErrorInvalidDeviceFunction || found == cudaErrorInvalidResourceHandle) {
    fail(
        "CUDA does not know the handler's kernel yet, because a static initialiser has run before "
        "that of the handler's file; start from main, or in a function's static variable");
  }
  check(found, "find the handler's kernel");
  cudaFuncAttributes kernel{};
  check(cudaFuncGetAttributes(&kernel, kernel_), "load the handler's kernel");
  constant_bytes_ = kernel.constSizeBytes;

  const auto shared_limit =
      static_cast<std::size_t>(attribute(gpu, cudaDevAttrMaxSharedMemoryPerBlockOptin));
  const std::size_t shared_bytes = shape.shared_bytes + kernel.sharedSizeBytes;
  if (shared_bytes > shared_limit) {
    fail(
        "the handler needs {} bytes of shared memory for its state, scratch and messages, and a "
        "block of "
        "this GPU has {}; move {} bytes to a vigil::buffer, or spread `resident` over more blocks",
        shared_bytes, shared_limit, shared_bytes - shared_limit);
  }
  // The limit belongs to the kernel, which other runtimes may launch with another size.
  const std::size_t most_dynamic = shared_limit - kernel.sharedSizeBytes;
  check(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             static_cast<int>(most_dynamic)),
        "reserve shared memory");
  if (shape.own_sms) shape_.shared_bytes = most_dynamic;

  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
            &per_sm_, kernel_, static_cast<int>(shape.threads), shape_.shared_bytes),
        "work out the kernel's occupancy");
  const int sms = attribute(gpu, cudaDevAttrMultiProcessorCount);
  if (std::cmp_greater(shape.blocks, per_sm_ * sms)) {
    fail(
        "the kernel needs {} resident blocks of {} threads, {} registers a thread and {} bytes of "
        "shared memory, and this GPU holds {} ({} on each of {} SMs); lower {} or "
        "Handler::block_threads",
        shape.blocks, shape.threads, kernel.numRegs, shape_.shared_bytes + kernel.sharedSizeBytes,
        per_sm_ * sms, per_sm_, sms, option);
  }
}

void loaded_kernel::launch(launch_mode mode, cudaStream_t stream,
                           std::array<const void*, 3> arguments) const {
  cudaLaunchAttribute extra{};
  if (mode == launch_mode::cooperative) {
    extra.id = cudaLaunchAttributeCooperative;
    extra.val.cooperative = 1;
  } else {
    extra.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    extra.val.programmaticStreamSerializationAllowed = 1;
  }
  const cudaLaunchConfig_t config{
      shape_.blocks, shape_.threads, shape_.shared_bytes,
      stream,        &extra,         mode == launch_mode::plain ? 0U : 1U};
  check(cudaLaunchKernelExC(&config, kernel_, const_cast<void**>(arguments.data())),
        "launch the handler's kernel");
}

void loaded_kernel::launch_one_warp(cudaStream_t stream,
                                    std::array<const void*, 3> arguments) const {
  check(cudaLaunchKernel(kernel_, 1, 32, const_cast<void**>(arguments.data()), 0, stream),
        "launch the handler's kernel");
}

}  // namespace vigil::detail
