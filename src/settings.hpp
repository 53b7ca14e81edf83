#pragma once

#include <vigil/detail/program.hpp>
#include <vigil/options.hpp>

namespace vigil::detail {

inline constexpr unsigned max_channels = 128;

/// Checks the options against their limits and the program, and fills in `channels`.
options checked_options(device where, const program& code, options given);

}  // namespace vigil::detail
