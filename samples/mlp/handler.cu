#include <vigil/start.hpp>

#include "../workloads/mlp/policy.hpp"

namespace mlp {

vigil::runtime<Observation, SwapModel<sample_units>> start_policy(
    vigil::device where, vigil::view<const Model<sample_units>> model) {
  return vigil::start<Observation, SwapModel<sample_units>>(where,
                                                            BatchPolicy<sample_units, 8>{model});
}

// A launch serves one observation. It reads its weights anew each time, which more blocks do
// faster.
vigil::launcher<Observation, SwapModel<sample_units>> make_policy_launcher(
    vigil::device gpu, vigil::view<const Model<sample_units>> model) {
  return vigil::make_launcher<Observation, SwapModel<sample_units>>(
      gpu, Policy<sample_units, 16>{model}, {.timeout = vigil::no_timeout});
}

}  // namespace mlp
