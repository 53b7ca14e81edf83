#pragma once

#include <atomic>
#include <string_view>

namespace bench {

/// Set by the first SIGINT or SIGTERM once `catch_interrupts` has run. A second ends the process.
extern std::atomic<bool> interrupted;
void catch_interrupts();

/// Shown only on a terminal, until the next `say`.
void show_progress(std::string_view task, double share);
void say(std::string_view text);

}  // namespace bench
