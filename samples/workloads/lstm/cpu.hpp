#pragma once

#include <span>
#include <vector>

#include "../thread_counts.hpp"
#include "lstm.hpp"

namespace lstm {

/// Like the GPU's, it has the recurrent products ready before a step.
template <class Model>
class CpuNetwork {
 public:
  explicit CpuNetwork(unsigned threads) : threads_(threads) {}

  /// Before the first step, and after each step or change of the model.
  void prepare(const Model& model);
  float step(const Model& model, const Step<Model>& request);

 private:
  template <class Work>
  void on_each_thread(Work work) const;

  alignas(64) float outputs_[Model::layers][Model::units] = {};
  alignas(64) float cells_[Model::layers][Model::units] = {};
  alignas(64) float prepared_[Model::layers][4][Model::units] = {};
  unsigned threads_;
};

/// A memory for each symbol. It reads each weight once for several ticks.
template <class Model>
class CpuStreams {
 public:
  CpuStreams(unsigned symbols, sample::thread_split split) : states_(symbols), split_(split) {}

  /// No two ticks may be of one symbol.
  void step(const Model& model, std::span<const Tick<Model>> ticks, std::span<float> answers);
  void reset(unsigned symbol) { states_[symbol] = {}; }

 private:
  /// Steps take turns at two sets of outputs, because other threads still read the last one.
  struct State {
    alignas(64) float outputs[2][Model::layers][Model::units];
    alignas(64) float cells[Model::layers][Model::units];
    unsigned steps;

    float* last_output(unsigned layer) { return outputs[steps % 2][layer]; }
    float* new_output(unsigned layer) { return outputs[1 - steps % 2][layer]; }
  };

  std::vector<State> states_;
  sample::thread_split split_;
};

}  // namespace lstm
