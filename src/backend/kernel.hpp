#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vigil/detail/protocol/descriptor.hpp>
#include <vigil/device.hpp>
#include <vigil/options.hpp>

namespace vigil::detail {

struct launch_shape {
  unsigned blocks;
  unsigned threads;
  std::size_t shared_bytes;
  unsigned cluster_blocks = 0;  ///< Zero if they are in no cluster.
  bool own_sms = false;  ///< Take all of an SM's shared memory, so that no other block fits there.
};

enum class launch_mode : std::uint8_t {
  plain,
  cooperative,  ///< It starts only once all its blocks fit.
  overlapping,  ///< It may become resident before the kernel ahead of it ends.
};

/// A kernel in the current context.
class loaded_kernel {
 public:
  /// Throws, with the numbers, unless all its blocks can be resident at once. `option` names the
  /// option that sets their number.
  loaded_kernel(device gpu, const kernel_symbol& symbol, launch_shape shape,
                std::string_view option);

  void launch(launch_mode mode, cudaStream_t stream, std::array<const void*, 3> arguments) const;
  /// The same as one warp without dynamic shared memory, which fits wherever anything does.
  void launch_one_warp(cudaStream_t stream, std::array<const void*, 3> arguments) const;

  /// Of its whole file.
  [[nodiscard]] std::size_t constant_bytes() const { return constant_bytes_; }
  /// The room that its blocks take, in SMs.
  [[nodiscard]] double sms() const { return static_cast<double>(shape_.blocks) / per_sm_; }

 private:
  cudaKernel_t kernel_ = nullptr;
  launch_shape shape_;
  std::size_t constant_bytes_ = 0;
  int per_sm_ = 0;
};

/// Code for an architecture before sm_90 runs on later GPUs too, but it has no clusters and does
/// not let its successor become resident early.
bool is_built_for_sm_90(const kernel_symbol& symbol);

/// How many clusters of that shape the GPU can hold at once: none before sm_90, or if the kernel
/// was compiled for an earlier one.
int clusters_that_fit(device gpu, const kernel_symbol& symbol, const launch_shape& shape);

/// Blocks in a grid team.
unsigned grid_team_blocks(device gpu, const kernel_descriptor& code, const options& settings);

}  // namespace vigil::detail
