#include <vigil/start.hpp>

struct Dot {
  float x[8];
  using response = float;
  static constexpr bool reply_only = true;
};

struct Weigher {
  static constexpr bool runs_on_host = true;
  vigil::view<const float> weights;

  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Dot& dot, float& sum) const {
    for (int i = 0; i < 8; ++i) sum += weights[i] * dot.x[i];
  }
};
