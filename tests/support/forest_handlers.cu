#include <vigil/forest.hpp>
#include <vigil/start.hpp>

#include "forest_requests.hpp"

namespace test {
namespace {

template <vigil::forest_shape Shape>
struct Predictor {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Shape.blocks, block_threads = 160;
  static constexpr unsigned features = Shape.features, outputs = Shape.outputs;
  using resident = vigil::forest<Shape>;

  VIGIL_HOST_DEVICE void load(vigil::grid, resident&) const {}

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const LoadForest& request, bool& out,
                                    resident& forest) const {
    const bool taken = forest.load(team, request.packed);
    if (team.rank() == 0) out = taken;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const PredictRows& request, vigil::done&,
                                    const resident& forest) const {
    forest.predict(
        team, static_cast<unsigned>(request.rows.size() / features),
        [&](unsigned row, unsigned feature) { return request.rows[row * features + feature]; },
        [&](unsigned row, unsigned output, float sum) {
          if (team.block_index() == request.by_block % grid_blocks)
            request.sums[row * outputs + output] = sum;
        });
  }
};

}  // namespace

forest_runtime start_forest(vigil::device where, const vigil::forest_shape& shape) {
  if (shape.blocks == cluster_forest.blocks)
    return vigil::start<PredictRows, LoadForest>(where, Predictor<cluster_forest>{});
  if (shape.blocks == scattered_forest.blocks)
    return vigil::start<PredictRows, LoadForest>(where, Predictor<scattered_forest>{});
  return vigil::start<PredictRows, LoadForest>(where, Predictor<crowded_forest>{});
}

}  // namespace test
