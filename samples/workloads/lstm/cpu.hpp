#pragma once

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

}  // namespace lstm
