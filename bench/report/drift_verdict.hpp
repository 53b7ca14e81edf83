#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "../machine/telemetry.hpp"

namespace bench {

struct drift_window {
  double seconds;  ///< When it began.
  double p50_us;
  telemetry gpu;
};

enum class drift_cause : std::uint8_t {
  too_short,
  steady,
  power_cap,
  thermal,
  lower_clock,
  steady_clocks,
  no_telemetry,
};

struct drift_verdict {
  drift_cause cause;
  double began_s = 0;
  double slowdown = 0;  ///< As a share of the latency at the start.
  std::string words{};
};

/// Finds the longest stretch that is slower than the start of the run, and what changed with it.
drift_verdict judge_drift(std::span<const drift_window> windows);

}  // namespace bench
