#pragma once

#include <span>
#include <vector>

#include "../thread_counts.hpp"
#include "mlp.hpp"

namespace mlp {

/// For 512 or 1024 units.
template <unsigned Units>
Action act_on_cpu(const Model<Units>& model, const Observation& observation, unsigned threads);

/// It reads each weight once for several observations. It is compiled for 512 units.
template <unsigned Units>
class CpuBatches {
 public:
  explicit CpuBatches(sample::thread_split split) : split_(split) {}

  void act(const Model<Units>& model, std::span<const Observation> observations,
           std::span<Action> actions);

 private:
  /// The layers take turns at writing an observation's two vectors.
  struct Values {
    alignas(64) float of_layer[2][Units];
  };

  std::vector<Values> values_;
  sample::thread_split split_;
};

}  // namespace mlp
