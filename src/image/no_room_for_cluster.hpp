#pragma once

#include <vigil/error.hpp>

namespace vigil::detail {

/// A start that needs the fallback kernel, from an image that lacks it. Nothing has been launched.
struct no_room_for_cluster : error {
  using error::error;
};

}  // namespace vigil::detail
