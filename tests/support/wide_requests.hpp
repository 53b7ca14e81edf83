#pragma once

#include <cuda_fp16.h>

#include <array>
#include <cstdint>
#include <vigil/vigil.hpp>

// A wide handler's requests. Its numbers are small integers, which every precision holds exactly.
namespace test {

// None of these fills a tile, a word or the last block.
inline constexpr unsigned wide_inputs = 53;
inline constexpr unsigned wide_middle = 101;
inline constexpr unsigned wide_outputs = 37;

VIGIL_HOST_DEVICE inline int wide_weight(unsigned model, unsigned row, unsigned column) {
  return static_cast<int>((model + row * 7 + column * column + row * column) % 5) - 2;
}

struct wide_answer {
  std::array<float, wide_outputs> product;
  std::uint64_t steps;     ///< Summed over the blocks, each of which starts at 5.
  std::uint64_t prepared;  ///< The last block's steps plus the model, as `prepare` saw them.
  std::uint32_t echo;      ///< The sum of the request's items.
};

/// Multiplies by a matrix of halves and then by one of floats, and counts a step in each block.
struct WideStep {
  std::array<std::int8_t, wide_inputs> input;
  vigil::list<std::uint32_t, 1000> items;
  using response = wide_answer;
  static constexpr bool reply_only = true;
};

struct quick_answer {
  std::array<float, wide_outputs> product;
  int initial = 7;
  std::uint32_t
      stale;  ///< How many blocks missed their neighbour's write in the last such request.
};

/// Like a `WideStep`, but the first matrix is the difference of a stack of two in registers, and
/// the first block has all of the second.
struct WideQuick {
  vigil::dense_vector<__half, wide_inputs> input;
  vigil::view<std::uint32_t> marks;  ///< Two for each block.
  std::uint32_t serial;              ///< From 1.
  int error;
  using response = quick_answer;
  static constexpr bool reply_only = true;
  static constexpr bool first_block_replies = true;
};

struct WideSwap {
  unsigned model;
  using response = vigil::done;
};

/// One block traps, or waits for the stop, while the others wait in an exchange.
struct WideStall {
  bool trap;
  using response = int;
};

struct wide_state {
  std::uint64_t steps = 5;
  std::uint64_t prepared;
  vigil::dense_vector<__half, wide_inputs> input;
  vigil::dense_vector<float, wide_middle> middle;
};

#define TEST_WIDE_REQUESTS                                                 \
  WideStep, WideQuick, WideSwap, WideStall, vigil::read_state<wide_state>, \
      vigil::write_state<wide_state>, vigil::reset_state<wide_state>
/// With model 1, and 5, 16 or 40 blocks. A runtime makes a cluster only of 5.
vigil::runtime<TEST_WIDE_REQUESTS> start_wide(vigil::device where, unsigned blocks,
                                              const vigil::options& = {});
vigil::launcher<WideStep, WideQuick, WideSwap> launch_wide(vigil::device gpu, unsigned blocks);

}  // namespace test
