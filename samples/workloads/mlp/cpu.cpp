#include <omp.h>

#include <algorithm>

#include "../half_rows.hpp"
#include "mlp.hpp"

namespace mlp {

template <unsigned Units>
Action act_on_cpu(const Model<Units>& model, const Observation& observation, unsigned threads) {
  alignas(64) float values[4][Units];
  sample::widen(observation.values.items, values[0]);
  const auto run_layers = [&](unsigned thread) {
    const sample::row_range own{Units, thread, threads};
    const auto run_layer = [&](const auto& layer, const float* in, float* out) {
      sample::multiply_rows(layer.weights, in, own.first, own.last, out);
      for (unsigned i = own.first; i < own.last; ++i)
        out[i] = std::max(out[i] + layer.biases[i], 0.0F);
    };
    run_layer(model.first, values[0], values[1]);
    for (unsigned i = 0; i < 2; ++i) {
#pragma omp barrier
      run_layer(model.hidden[i], values[i + 1], values[i + 2]);
    }
  };
  if (threads == 1) {
    run_layers(0);
  } else {
#pragma omp parallel num_threads(threads)
    run_layers(omp_get_thread_num());
  }

  sample::multiply_rows(model.last.weights, values[3], 0, outputs, values[0]);
  Action out;
  for (unsigned i = 0; i < outputs; ++i) {
    out[i] = __half_raw{_cvtss_sh(values[0][i] + model.last.biases[i], 0)};
  }
  return out;
}

template Action act_on_cpu(const Model<512>&, const Observation&, unsigned);
template Action act_on_cpu(const Model<1024>&, const Observation&, unsigned);

}  // namespace mlp
