#pragma once

#include <cstddef>
#include <string>

#include "result.hpp"

namespace bench {

struct comparison {
  std::string text;
  std::size_t faster = 0;
  std::size_t same = 0;
  std::size_t slower = 0;
  std::size_t not_judged = 0;
  /// False if a run is incomplete, or one of Vigil's own results was not judged.
  bool conclusive = true;
};

/// Compares the medians or rates of two documents from `read_result_file`. Throws if they have no
/// result in common.
comparison compare(const json& older, const json& newer);

}  // namespace bench
