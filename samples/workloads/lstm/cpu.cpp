#include "cpu.hpp"

#include <omp.h>

#include <cmath>

#include "../half_rows.hpp"

namespace lstm {
namespace {

/// The logistic function for a `slope` of 1, and tanh for 2.
float squash(float x, float slope) { return slope / (1 + expf(-slope * x)) - (slope - 1); }

/// Updates a unit's cell from the sums `gate(0)` to `gate(3)`, and returns its output.
template <class Gate>
[[gnu::always_inline]] inline float update_cell(float& cell, Gate gate) {
  cell = squash(gate(1), 1) * cell + squash(gate(0), 1) * squash(gate(2), 2);
  return squash(gate(3), 1) * squash(cell, 2);
}

template <class Model>
float run_head(const Model& model, const float* output) {
  alignas(64) float head[Model::units];
  sample::widen(model.head, head);
  float sum = 0;
  for (unsigned i = 0; i < Model::units; ++i) sum += head[i] * output[i];
  return sum;
}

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
  alignas(64) float values[Model::inputs];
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
        outputs_[index][i] = update_cell(
            cells_[index][i], [&](int k) { return sums[k][i] + prepared_[index][k][i]; });
      }
    };
    run_layer(0, model.first, values);
    for (unsigned i = 1; i < Model::layers; ++i) {
#pragma omp barrier
      run_layer(i, model.upper[i - 1], outputs_[i - 1]);
    }
  });
  return run_head(model, outputs_[Model::layers - 1]);
}

template <class Model>
void CpuStreams<Model>::step(const Model& model, std::span<const Tick<Model>> ticks,
                             std::span<float> answers) {
  sample::share_batch(ticks.size(), split_, [&](sample::batch_part own) {
    const sample::row_range rows = own.rows(Model::units);
    const auto run_layer = [&](unsigned index, const auto& layer, unsigned first, unsigned count,
                               auto input_of) {
      const auto state = [&](unsigned i) -> State& { return states_[ticks[first + i].symbol]; };
      alignas(64) float sums[sample::vectors_at_once][2][4][Model::units];
      for (unsigned gate = 0; gate < 4; ++gate) {
        sample::multiply_rows(layer.input + gate * Model::units, count, input_of, rows,
                              [&](unsigned i) { return sums[i][0][gate]; });
        sample::multiply_rows(
            layer.recurrent + gate * Model::units, count,
            [&](unsigned i) { return state(i).last_output(index); }, rows,
            [&](unsigned i) { return sums[i][1][gate]; });
      }
      for (unsigned i = 0; i < count; ++i) {
        float* cells = state(i).cells[index];
        float* output = state(i).new_output(index);
#pragma omp simd
        for (std::size_t unit = rows.first; unit < rows.last; ++unit) {
          output[unit] = update_cell(cells[unit], [&](std::size_t k) {
            return sums[i][0][k][unit] + sums[i][1][k][unit] +
                   layer.biases[k * Model::units + unit];
          });
        }
      }
    };
    own.in_tiles([&](unsigned first, unsigned count) {
      alignas(64) float widened[sample::vectors_at_once][Model::inputs];
      for (unsigned i = 0; i < count; ++i) sample::widen(ticks[first + i].input.items, widened[i]);
      run_layer(0, model.first, first, count, [&](unsigned i) { return widened[i]; });
    });
    for (unsigned below = 0; below + 1 < Model::layers; ++below) {
      own.sync();
      own.in_tiles([&](unsigned first, unsigned count) {
        run_layer(below + 1, model.upper[below], first, count,
                  [&](unsigned i) { return states_[ticks[first + i].symbol].new_output(below); });
      });
    }
    own.sync();
    own.once_each([&](unsigned i) {
      State& state = states_[ticks[i].symbol];
      answers[i] = run_head(model, state.new_output(Model::layers - 1));
      ++state.steps;
    });
  });
}

template class CpuStreams<SampleModel>;
template class CpuNetwork<Model<128, 2, 96>>;
template class CpuNetwork<Model<192, 3, 160>>;
template class CpuNetwork<Model<512, 4, 736>>;

}  // namespace lstm
