#include "cpu.hpp"

#include <omp.h>

#include <cmath>

#include "../half_rows.hpp"

namespace lstm {
namespace {

/// The logistic function for a `slope` of 1, and tanh for 2.
float squash(float x, float slope) { return slope / (1 + expf(-slope * x)) - (slope - 1); }

}  // namespace

template <class Model>
template <class Work>
void CpuNetwork<Model>::on_each_thread(Work work) const {
  if (threads_ == 1) return work(sample::row_range{Model::units, 0, 1});
#pragma omp parallel num_threads(threads_)
  work(sample::row_range{Model::units, static_cast<unsigned>(omp_get_thread_num()), threads_});
}

template <class Model>
void CpuNetwork<Model>::prepare(const Model& model) {
  on_each_thread([&](sample::row_range own) {
    const auto prepare_layer = [&](unsigned index, const auto& layer) {
      for (unsigned gate = 0; gate < 4; ++gate) {
        float* sums = prepared_[index][gate];
        const unsigned offset = gate * Model::units;
        sample::multiply_rows(layer.recurrent + offset, outputs_[index], own.first, own.last, sums);
        for (unsigned i = own.first; i < own.last; ++i) sums[i] += layer.biases[offset + i];
      }
    };
    prepare_layer(0, model.first);
    for (unsigned i = 1; i < Model::layers; ++i) prepare_layer(i, model.upper[i - 1]);
  });
}

template <class Model>
float CpuNetwork<Model>::step(const Model& model, const Step<Model>& request) {
  alignas(64) float values[Model::inputs + Model::units];
  sample::widen(request.input.items, values);
  on_each_thread([&](sample::row_range own) {
    const auto run_layer = [&](unsigned index, const auto& layer, const float* in) {
      alignas(64) float sums[4][Model::units];
      for (unsigned gate = 0; gate < 4; ++gate) {
        sample::multiply_rows(layer.input + gate * Model::units, in, own.first, own.last,
                              sums[gate]);
      }
#pragma omp simd
      for (std::size_t i = own.first; i < own.last; ++i) {
        const auto gate = [&](int k, float slope) {
          return squash(sums[k][i] + prepared_[index][k][i], slope);
        };
        cells_[index][i] = gate(1, 1) * cells_[index][i] + gate(0, 1) * gate(2, 2);
        outputs_[index][i] = gate(3, 1) * squash(cells_[index][i], 2);
      }
    };
    run_layer(0, model.first, values);
    for (unsigned i = 1; i < Model::layers; ++i) {
#pragma omp barrier
      run_layer(i, model.upper[i - 1], outputs_[i - 1]);
    }
  });

  sample::widen(model.head, values);
  float sum = 0;
  for (unsigned i = 0; i < Model::units; ++i) sum += values[i] * outputs_[Model::layers - 1][i];
  return sum;
}

template class CpuNetwork<Model<128, 2, 96>>;
template class CpuNetwork<Model<192, 3, 160>>;
template class CpuNetwork<Model<512, 4, 736>>;

}  // namespace lstm
