#pragma once

// Written by `python -m vigil export`. Upload counter.weights to a vigil::buffer<float>, and give
// its view to `start`, or to an `Update`: then keep that buffer until the next.
// Input 0 has the shape (1, 8).
// Output 0 has the shape (1, 8).

#include <cuda_fp16.h>

#include <array>
#include <vigil/vigil.hpp>

namespace counter {

struct Step { vigil::dense_vector<float, 8> value; using response = vigil::dense_vector<float, 8>; static constexpr bool reply_only = true; static constexpr bool first_block_replies = true; };
struct Reset { std::uint8_t unused; using response = vigil::done; };
struct Update { vigil::view<const float> weights; using response = vigil::done; };

inline constexpr std::size_t weight_count = 73;

using runtime = vigil::runtime<Step, Reset, Update>;
runtime start(vigil::device where, vigil::view<const float> weights, const vigil::options& = {});

}  // namespace counter
