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

#define TEST_WIDE_REQUESTS                                                                      \
  WideStep, WideSwap, WideStall, vigil::read_state<wide_state>, vigil::write_state<wide_state>, \
      vigil::reset_state<wide_state>
/// With 5 or 40 blocks, and model 1.
vigil::runtime<TEST_WIDE_REQUESTS> start_wide(vigil::device where, unsigned blocks,
                                              const vigil::options& = {});
vigil::launcher<WideStep, WideSwap> launch_wide(vigil::device gpu);

}  // namespace test
