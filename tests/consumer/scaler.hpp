#pragma once

#include <vigil/vigil.hpp>

struct Scale {
  vigil::view<float> numbers;
  using response = float;  ///< Their sum, once scaled.
};

vigil::runtime<Scale> start_scaler(vigil::device where, float factor);
