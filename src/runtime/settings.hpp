#pragma once

#include "backend/handler_copy.hpp"

namespace vigil::detail {

/// Checks the options that a launcher has too.
void check_common_options(device where, const handler_copy& handler, const options& given);

inline constexpr unsigned max_channels = 128;

/// Checks the options against their limits and the handler, and fills in `channels`.
options checked_options(device where, const handler_copy& handler, options given);

}  // namespace vigil::detail
