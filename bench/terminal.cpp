#include "terminal.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

namespace bench {
namespace {

constexpr std::string_view clear_line = "\r\033[K";

bool on_terminal() { return isatty(STDERR_FILENO) == 1; }

}  // namespace

std::atomic<bool> interrupted{false};

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = true; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

void show_progress(std::string_view task, double share) {
  if (on_terminal()) fmt::print(stderr, "{}{}: {:.0f}%", clear_line, task, 100 * share);
}

void say(std::string_view text) {
  if (on_terminal()) fmt::print(stderr, clear_line);
  fmt::print("{}", text);
  static_cast<void>(std::fflush(stdout));
}

}  // namespace bench
