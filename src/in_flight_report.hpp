#pragma once

#include <string>
#include <vigil/detail/program.hpp>

#include "channel_pool.hpp"

namespace vigil::detail {

/// Names the unanswered requests of each channel. It only reads the rings, so any thread may ask.
std::string report_in_flight(const channel_pool& pool, const program& code,
                             std::uint64_t first_sequence);

}  // namespace vigil::detail
