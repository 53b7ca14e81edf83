// Ends a process in the way that its first argument names, with a runtime under traffic.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <thread>

#include "checked_traffic.hpp"

namespace {

using namespace std::chrono_literals;

constexpr int planned = 7;
constexpr int went_wrong = 1;

// Constructed before CUDA starts, so destroyed after it has shut down.
test::runtime static_runtime;
vigil::buffer<std::uint32_t> static_gate;

struct backlog {
  test::channel lane;
  ~backlog() {
    if (lane.drain([](const auto&) {}, 1ms) != vigil::status::ok) _exit(went_wrong);
  }
} static_backlog;

bool is_child = false;

bool has_default_handler(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL;
}

/// Uses and destroys all that it has inherited.
int run_child(test::runtime& server, test::channel& lane, vigil::lease_hold& hold) {
  is_child = true;
  const bool refused = server.call(test::Echo{}).status() == vigil::status::stopped &&
                       lane.submit(test::Echo{}) == vigil::status::stopped &&
                       lane.poll([](const auto&) {}) == 1;
  hold = {};
  lane = {};
  server = {};
  return refused ? planned : went_wrong;
}

int fork_under_traffic(vigil::device where) {
  auto server = test::start(where);
  test::checked_traffic traffic{server, where};
  auto lane = server.open_channel();
  for (int i = 0; i < 6; ++i) {
    auto hold = i % 2 == 0 ? server.hold_lease() : vigil::lease_hold{};
    if (lane.submit(test::Echo{}) != vigil::status::ok) return went_wrong;
    const pid_t child = fork();
    if (child == 0) std::exit(run_child(server, lane, hold));
    int ending = 0;
    if (waitpid(child, &ending, 0) != child || !WIFEXITED(ending) ||
        WEXITSTATUS(ending) != planned || lane.drain([](const auto&) {}) != vigil::status::ok) {
      return went_wrong;
    }
  }
  return traffic.finish().empty() ? planned : went_wrong;
}

int leave_launches_behind(vigil::device gpu) {
  static const auto idle = test::make_launcher(gpu);
  auto stuck = test::make_launcher(gpu);
  const vigil::status ending = stuck.call(test::Wait{static_gate.view(), false}, 20ms).status();
  return ending == vigil::status::timed_out ? planned : went_wrong;
}

}  // namespace

/// A child of fork lacks the threads whose stacks own some of its memory.
extern "C" int __lsan_is_turned_off() { return is_child; }  // NOLINT(bugprone-reserved-identifier)

int main(int count, char** arguments) {
  if (count != 3) return went_wrong;
  const std::string_view how = arguments[1];
  const auto where =
      std::string_view{arguments[2]} == "cuda" ? vigil::device::cuda() : vigil::device::host();
  if (how == "fork") return fork_under_traffic(where);

  // Whoever started this process may have had these ignored.
  static_cast<void>(std::signal(SIGINT, SIG_DFL));
  static_cast<void>(std::signal(SIGTERM, SIG_DFL));
  if (how == "static") {
    static_runtime = test::start(where);
    static auto local_runtime = test::start(where);
    return static_runtime.call(test::Echo{}) && local_runtime.call(test::Echo{}) ? planned
                                                                                 : went_wrong;
  }

  if (how == "backlog") {
    static_runtime = test::start(where);
    static_backlog.lane = static_runtime.open_channel();
    while (static_backlog.lane.submit(test::Spin{50'000'000}) == vigil::status::ok) {
    }
    return planned;
  }

  static_gate = vigil::buffer<std::uint32_t>::mapped(where, 2);
  if (how == "launcher") return leave_launches_behind(where);

  auto server = test::start(where);
  // Nothing joins this thread, because nothing below returns.
  std::thread{[&] {
    while (server.call(test::Echo{})) {
    }
  }}.detach();
  while (server.stats().requests < 100) std::this_thread::yield();
  if (!has_default_handler(SIGINT) || !has_default_handler(SIGTERM)) std::exit(went_wrong);
  const auto hold = how == "held" ? server.hold_lease() : vigil::lease_hold{};
  if (how == "stuck" && server.call(test::Wait{static_gate.view(), false}, 20ms))
    std::exit(went_wrong);
  if (how == "sigint" || how == "sigterm") {
    kill(getpid(), how == "sigint" ? SIGINT : SIGTERM);
    std::this_thread::sleep_for(60s);
  }
  std::exit(planned);
}
