#pragma once

#include <cstdint>
#include <vigil/vigil.hpp>

namespace test {

/// No multiple of 32, so that some lanes of a warp go round a loop once more than the others.
inline constexpr std::uint32_t uneven_count = 2001;
inline constexpr std::uint32_t uneven_blocks = 2;

/// Each block raises that many words of its own by one, `rounds` times. Answered with how often a
/// thread saw, after a barrier, that the last of them had not been raised yet.
struct RaiseWords {
  vigil::view<std::uint32_t> words;
  std::uint32_t rounds;
  using response = std::uint32_t;
};

/// Its handler is written with CUDA's own indices and barrier, and does one round.
vigil::runtime<RaiseWords> start_plain_loop(vigil::device where);
/// Its handler does the rounds in a loop whose test is a collective.
vigil::runtime<RaiseWords> start_nested_loop(vigil::device where);

}  // namespace test
