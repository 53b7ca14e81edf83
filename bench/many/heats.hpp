#pragma once

#include <string>
#include <vector>
#include <vigil/measure.hpp>

namespace bench {

/// One variant of a method.
struct entrant {
  std::string method;
  vigil::contest::round body;
};

/// A contest between more variants than it has time for. Where a method has over two, each runs one
/// short round first, and the two fastest take part.
std::vector<vigil::latency> run_with_heats(const vigil::sampling& plan,
                                           const std::vector<entrant>& entrants);

}  // namespace bench
