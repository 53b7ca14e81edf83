#pragma once

#include <string>

#include "../../samples/workloads/lstm/reference.hpp"

namespace bench {

/// A random LSTM, inputs for it, and their right answers. The inputs are `count` sequences, one
/// after another, each of which begins with an empty memory.
template <class Model>
struct Sequences {
  std::vector<Model> model{1};
  vigil::buffer<Model> on_device;
  std::vector<lstm::Step<Model>> inputs;
  std::vector<float> expected;

  Sequences(vigil::device where, unsigned count, unsigned steps)
      : on_device(vigil::buffer<Model>::on_device(where, 1)) {
    std::mt19937 random{1};
    lstm::randomise(model[0], random);
    on_device.upload(model);
    for (unsigned sequence = 0; sequence < count; ++sequence) {
      lstm::Reference<Model> reference;
      for (unsigned step = 0; step < steps; ++step) {
        inputs.push_back(lstm::random_step<Model>(random));
        expected.push_back(reference.step(model[0], inputs.back()));
      }
    }
  }
  static std::string name() {
    return "lstm-" + std::to_string(Model::layers) + "x" + std::to_string(Model::units);
  }
  [[nodiscard]] bool is_right(std::size_t index, float answer) const {
    return lstm::is_close(answer, expected[index]);
  }
};

}  // namespace bench
