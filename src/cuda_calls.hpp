#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vigil/device.hpp>

namespace vigil::detail {

/// The error's name and description, and what to do about it.
std::string explain(cudaError_t error);

/// Throws "cannot `action`" unless the call succeeded.
void check(cudaError_t error, std::string_view action);

/// Makes the device current on this thread, which must be the library's own, and lets it call CUDA
/// while another thread captures a graph.
void adopt_thread(device gpu);

struct stream_deleter {
  void operator()(cudaStream_t stream) const noexcept { cudaStreamDestroy(stream); }
};
using stream_handle = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, stream_deleter>;

/// Non-blocking and of top priority, on the current device.
stream_handle make_stream();

int attribute(device gpu, cudaDeviceAttr which);

}  // namespace vigil::detail
