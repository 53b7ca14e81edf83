#pragma once

#include <string>

#include "../../samples/workloads/mlp/reference.hpp"

namespace bench {

/// A random network, inputs for it, and their right answers.
template <unsigned Units>
struct Observations {
  using request = mlp::Observation;
  std::vector<mlp::Model<Units>> model{1};
  vigil::buffer<mlp::Model<Units>> on_device;
  std::vector<request> inputs;
  std::vector<std::vector<float>> expected;

  Observations(vigil::device where, unsigned count)
      : on_device(vigil::buffer<mlp::Model<Units>>::on_device(where, 1)) {
    std::mt19937 random{1};
    mlp::randomise(model[0], random);
    on_device.upload(model);
    for (unsigned i = 0; i < count; ++i) {
      inputs.push_back(mlp::random_observation(random));
      expected.push_back(mlp::act_exactly(model[0], inputs.back()));
    }
  }
  static std::string name() { return "mlp-4x" + std::to_string(Units); }
  [[nodiscard]] bool is_right(std::size_t index, const mlp::Action& answer) const {
    return mlp::is_close(answer, expected[index]);
  }
};

}  // namespace bench
