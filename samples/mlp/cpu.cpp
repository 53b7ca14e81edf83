#include <immintrin.h>

#include <algorithm>

#include "mlp.hpp"

namespace {

/// Four rows at a time, so that no sum waits for its last addition.
template <unsigned Rows, unsigned Columns>
[[gnu::target("f16c,fma")]] void run_layer(const Layer<Rows, Columns>& layer, const float* in,
                                           float* out) {
  for (unsigned first = 0; first < Rows; first += 4) {
    __m256 sums[4] = {};
    for (unsigned column = 0; column < Columns; column += 8) {
      const __m256 x = _mm256_loadu_ps(in + column);
      for (unsigned k = 0; k < 4; ++k) {
        const auto* eight = reinterpret_cast<const __m128i*>(&layer.weights[first + k][column]);
        sums[k] = _mm256_fmadd_ps(_mm256_cvtph_ps(_mm_loadu_si128(eight)), x, sums[k]);
      }
    }
    for (unsigned k = 0; k < 4; ++k) {
      float sum = layer.biases[first + k];
      for (unsigned lane = 0; lane < 8; ++lane) sum += sums[k][lane];
      out[first + k] = Rows == units ? std::max(sum, 0.0F) : sum;
    }
  }
}

}  // namespace

Action act_on_cpu(const Model& model, const Observation& observation) {
  float even[units];
  float odd[units];
  std::ranges::copy(observation.values, even);
  run_layer(model.first, even, odd);
  run_layer(model.hidden[0], odd, even);
  run_layer(model.hidden[1], even, odd);
  run_layer(model.last, odd, even);
  Action out;
  std::copy_n(even, outputs, out.begin());
  return out;
}
