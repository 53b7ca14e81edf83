#pragma once

#include "team_requests.hpp"

namespace test {

struct found {
  int index = -1;
  float weight = 1.5F;
  int untouched;
  bool operator==(const found&) const = default;
};

/// Sets the index unless it is negative, doubles the weight, and adds one to `untouched`.
template <team_kind Team>
struct Find {
  int index;
  using response = found;
  static constexpr bool reply_only = true;
};

#define TEST_FIND_REQUESTS \
  Find<team_kind::solo>, Find<team_kind::warp>, Find<team_kind::block>, Find<team_kind::grid>
vigil::runtime<TEST_FIND_REQUESTS> start_finder(vigil::device where);
vigil::launcher<TEST_FIND_REQUESTS> launch_finder(vigil::device gpu);
bool zero_initialisers_cost_nothing();

}  // namespace test
