#pragma once

#include <stdexcept>
#include <vigil/detail/protocol/portability.hpp>

namespace vigil {

/// The one exception that Vigil throws. Its message names the cause and the remedy.
class VIGIL_DETAIL_API error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace vigil
