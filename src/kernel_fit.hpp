#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string_view>
#include <vigil/device.hpp>
#include <vigil/options.hpp>

namespace vigil::detail {

struct kernel_shape {
  const void* kernel;
  unsigned blocks;
  unsigned threads;
  std::size_t shared_bytes;
};

/// Blocks in a grid team.
unsigned grid_team_blocks(device gpu, const options& settings);

/// Loads the kernel on the current device, and throws, with the numbers, unless all its blocks can
/// be resident at once. `option` names the option that sets their number.
void load_and_fit(device gpu, const kernel_shape& shape, std::string_view option);

/// `flag` is a launch attribute to switch on, or `cudaLaunchAttributeIgnore`.
void launch_kernel(const kernel_shape& shape, cudaLaunchAttributeID flag, cudaStream_t stream,
                   void** arguments);

}  // namespace vigil::detail
