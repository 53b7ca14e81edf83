#pragma once

#include <cstdint>

namespace vigil::detail {

enum class scope : std::uint8_t { solo, warp, block, grid };

/// Set in a request's failure word, above the error code, once its handler has failed it.
inline constexpr std::uint64_t failure_flag = std::uint64_t{1} << 32;

/// What one thread of a team needs to know.
struct seat {
  std::uint64_t* failure;
  const std::uint64_t* control;
  void* meeting;  ///< A `crew` on the host, a `grid_meeting` on a GPU.
  std::uint32_t host_rank;
};

}  // namespace vigil::detail
