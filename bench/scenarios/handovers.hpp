#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <vigil/measure.hpp>

namespace bench {

/// Calls back to back, and records for each handover the slowest of the `Window` calls around it.
/// `check(index)` follows each `call(index)`, and is not timed.
template <std::size_t Window, class Server, class Call, class Check>
void measure_handovers(vigil::sampler& round, const Server& server, Call call, Check check) {
  constexpr int calls_after = 3;
  std::array<double, Window> recent{};
  std::uint64_t handovers = server.stats().handovers;
  int countdown = -1;
  for (std::uint32_t index = 0; round.more(); ++index) {
    const std::chrono::steady_clock::time_point began = std::chrono::steady_clock::now();
    call(index);
    recent[index % Window] =
        std::chrono::duration<double, std::micro>{std::chrono::steady_clock::now() - began}.count();
    check(index);

    if (const std::uint64_t now = server.stats().handovers; now != handovers) {
      handovers = now;
      countdown = calls_after;
    }
    if (countdown == 0) round.record(std::ranges::max(recent));
    countdown = std::max(countdown - 1, -1);
  }
}

}  // namespace bench
