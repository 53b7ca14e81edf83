#include <vigil/start.hpp>

#include "scaler.hpp"

struct Scaler {
  static constexpr bool runs_on_host = true;
  float factor;

  VIGIL_HOST_DEVICE void operator()(vigil::warp team, const Scale& scale, float& sum) const {
    float mine = 0;
    for (std::size_t i = team.rank(); i < scale.numbers.size(); i += team.size()) {
      mine += scale.numbers[i] *= factor;
    }
    const float total = team.reduce(mine);
    if (team.rank() == 0) sum = total;
  }
};

vigil::runtime<Scale> start_scaler(vigil::device where, float factor) {
  return vigil::start<Scale>(where, Scaler{factor});
}
