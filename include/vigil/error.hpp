#pragma once

#include <stdexcept>

namespace vigil {

/// The one exception that Vigil throws. Its message names the cause and the remedy.
class error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace vigil
