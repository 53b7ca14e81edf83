#include <vigil/start.hpp>

#include "../workloads/trees/scorer.hpp"

namespace trees {

vigil::runtime<Row, SwapForest> start_scorer(vigil::device where,
                                             vigil::view<const std::uint32_t> packed) {
  return vigil::start<Row, SwapForest>(where, Scorer<sample_shape>{packed});
}

}  // namespace trees
