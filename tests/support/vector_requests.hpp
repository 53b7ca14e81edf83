#pragma once

#include <cuda_fp16.h>

#include <array>
#include <cstdint>
#include <vigil/vigil.hpp>

#include "requests.hpp"

// Requests that take vectors through a chain of matrices. Its sums are inexact, so that a change in
// the order of additions changes their bits.
//
// Each gather takes another way in a cluster of four blocks. The hidden vectors have shares of 128
// bytes, so from five vectors on they go by multicast. The middle ones do not divide, so they go
// through the inbox until it is full, and then through L2. The narrow ones have three halves for
// each block. With 16 blocks everything goes through L2, and the last blocks have no middle rows.
namespace test {

inline constexpr unsigned chain_inputs = 53;
inline constexpr unsigned chain_hidden = 256;
inline constexpr unsigned chain_middle = 101;
inline constexpr unsigned narrow_share = 3;
inline constexpr unsigned chain_outputs = 11;
/// The last matrix multiplies the middle vector from this item on.
inline constexpr unsigned tail_first = 88;
/// The first two products have room for 40.
inline constexpr unsigned most_vectors = 43;

/// A half holds it exactly.
VIGIL_HOST_DEVICE inline float chain_weight(unsigned layer, unsigned row, unsigned column) {
  const unsigned mixed = (layer * 977 + row * 313 + column * 7 + row * column) * 2654435761U;
  return static_cast<float>(static_cast<int>((mixed >> 12) % 2001) - 1000) / 8192;
}

using chain_input = vigil::dense_vector<__half, chain_inputs>;
/// Every 17th sum of the first product, before it is rounded to a half.
using hidden_sample = std::array<float, 16>;

struct chain_answer {
  hidden_sample hidden;
  std::array<float, 15> middle;  ///< Every seventh.
  std::array<float, 12> narrow;  ///< The first ones.
  std::array<float, chain_outputs> output;
  std::array<float, chain_outputs> tail;
  float total;    ///< Of the middle vector.
  float largest;  ///< Of the hidden vector.
};

/// Goes through the functions that take one vector.
struct ChainOne {
  chain_input input;
  using response = chain_answer;
};

/// Goes in a batch.
struct ChainBatched {
  std::uint32_t unused;  ///< So that `each` must find the member.
  chain_input input;
  using response = chain_answer;
  static constexpr bool reply_only = true;
};

struct ChainMany {
  std::uint32_t count;
  vigil::dense_vectors<__half, chain_inputs, most_vectors> inputs;
  using response = std::array<chain_answer, most_vectors>;
};

/// Only the first matrix multiplies these.
struct EightQueries {
  chain_input queries[8];
  using response = std::array<hidden_sample, 8>;
};

/// Gathers that many vectors of 64 bytes, whose padding is most of what they take in an inbox. It
/// fails if an item is wrong.
struct ShortVectors {
  std::uint32_t count;
  using response = vigil::done;
};

#define TEST_CHAIN_REQUESTS ChainOne, ChainBatched, ChainMany, EightQueries, ShortVectors, Wait
/// With 4 or 16 blocks, and a `max_batch` of `most_vectors`.
vigil::runtime<TEST_CHAIN_REQUESTS> start_chain(vigil::device where, unsigned blocks,
                                                const vigil::options& = {});

}  // namespace test
