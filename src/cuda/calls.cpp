#include "cuda/calls.hpp"

#include "os/fail.hpp"

namespace vigil::detail {
namespace {

std::string_view remedy(cudaError_t error) {
  switch (error) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      return "install an NVIDIA driver at least as new as the CUDA toolkit, or use "
             "the host back end: vigil::device::host(), or VIGIL_HOST in C";
    case cudaErrorNoDevice:
      return "check nvidia-smi and CUDA_VISIBLE_DEVICES, or use the host back end: "
             "vigil::device::host(), or VIGIL_HOST in C";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
      return "add this GPU's architecture to CMAKE_CUDA_ARCHITECTURES";
    case cudaErrorMemoryAllocation: return "ask for less memory, or free some";
    case cudaErrorInitializationError:
      return "a child of fork cannot use CUDA once its parent has; exec first";
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorIllegalInstruction:
    case cudaErrorLaunchFailure:
    case cudaErrorAssert:
      return "a kernel of this process went wrong, and CUDA works again only in a new process; "
             "compute-sanitizer finds the place";
    case cudaErrorCudartUnloading: return "the process is exiting; do this before main returns";
    case cudaErrorContextIsDestroyed:
    case cudaErrorDeviceUninitialized:
    case cudaErrorInvalidResourceHandle:
      return "the CUDA context has been reset or destroyed; destroy Vigil's objects before that";
    case cudaErrorLaunchOutOfResources:
    case cudaErrorCooperativeLaunchTooLarge:
      return "lower options::grid_blocks or Handler::block_threads";
    case cudaErrorDevicesUnavailable:
      return "another process has this GPU in exclusive mode; end it, or use another GPU";
    case cudaErrorSystemDriverMismatch:
      return "the driver was updated without a reboot; reboot, or reload its kernel module";
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorSystemNotReady:
    case cudaErrorUnknown: return "check the GPU with nvidia-smi";
    default: return "see that name in CUDA's list of errors";
  }
}

}  // namespace

std::string explain(cudaError_t error) {
  return fmt::format("{} ({}); {}", cudaGetErrorName(error), cudaGetErrorString(error),
                     remedy(error));
}

void check(cudaError_t error, std::string_view action) {
  if (error != cudaSuccess) fail("cannot {}: {}", action, explain(error));
}

stream_handle make_stream(bool top_priority) {
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "create a stream");
  cudaStream_t stream = nullptr;
  check(
      cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, top_priority ? greatest : least),
      "create a stream");
  return stream_handle{stream};
}

void destroy_stream(const context& home, cudaStream_t stream) noexcept {
  try {
    const context_scope active{home};
    stream_deleter{}(stream);
  } catch (const error&) {  // NOLINT(bugprone-empty-catch)
  }
}

int attribute(device gpu, cudaDeviceAttr which) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, gpu.ordinal()), "query the GPU");
  return value;
}

}  // namespace vigil::detail
