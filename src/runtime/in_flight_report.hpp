#pragma once

#include <string>

#include "runtime/channel_pool.hpp"

namespace vigil::detail {

/// Names the unanswered requests of each channel. It only reads the rings, so any thread may ask.
std::string report_in_flight(const channel_pool& pool, std::span<const request_kind> kinds);

}  // namespace vigil::detail
