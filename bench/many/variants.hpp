#pragma once

#include <string>
#include <vector>
#include <vigil/measure.hpp>

namespace bench {

/// A method with one choice of its settings.
struct method_variant {
  std::string method;
  vigil::contest::round body;
};

/// There is no time to measure every variant in full. Where a method has over two, each runs one
/// short round first, and only the two fastest are measured.
std::vector<vigil::latency> measure_variants(const vigil::sampling& plan,
                                             const std::vector<method_variant>& variants);

}  // namespace bench
