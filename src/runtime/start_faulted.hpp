#pragma once

#include <vigil/error.hpp>

namespace vigil::detail {

/// A start that failed after a kernel was launched, which may still use the handler's views.
struct start_faulted : error {
  using error::error;
};

}  // namespace vigil::detail
