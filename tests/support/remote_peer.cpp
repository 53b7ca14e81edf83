// The other process of the tests in remote/. It does what its first argument names until it is
// killed, and exits with 1 if anything goes wrong.

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "tally_requests.hpp"

namespace {

/// Leaves a child that has inherited everything, and outlives this process by some seconds.
template <class Runtime>
void leave_child_behind(Runtime& inherited) {
  if (fork() != 0) return;
  const bool is_refused = inherited.call(test::SoloTally{0, 1}).status() == vigil::status::stopped;
  inherited = {};
  close(STDOUT_FILENO);
  close(STDERR_FILENO);
  if (!is_refused) kill(getppid(), SIGABRT);
  sleep(8);
  _exit(0);
}

[[noreturn]] void serve(const std::string& socket, bool on_gpu, bool forks) {
  auto runtime =
      test::start_tallies(on_gpu ? vigil::device::cuda() : vigil::device::host(),
                          {.streams = 9, .listen = {.path = socket, .channels = 4, .streams = 8}});
  while (forks && runtime.stats().requests == 0) std::this_thread::yield();
  if (forks) leave_child_behind(runtime);
  for (;;) pause();
}

void call(const std::string& socket, bool forks) {
  test::tally_traffic traffic{socket};
  if (forks) leave_child_behind(traffic.server);
  vigil::status last = vigil::status::ok;
  while (last == vigil::status::ok) last = traffic.step();
  throw vigil::error{std::string{to_string(last)} + ": " + traffic.server.fault()};
}

/// Exits at the first request, without destroying the runtime.
[[noreturn]] void exit_while_serving(const std::string& socket, bool on_gpu) {
  const auto runtime = test::start(on_gpu ? vigil::device::cuda() : vigil::device::host(),
                                   {.listen = {.path = socket}});
  while (runtime.stats().requests == 0) std::this_thread::yield();
  std::exit(0);
}

void crash(const std::string& socket, bool on_gpu) {
  const auto runtime = test::start(on_gpu ? vigil::device::cuda() : vigil::device::host(),
                                   {.listen = {.path = socket}});
  for (;;) pause();
}

}  // namespace

int main(int count, char** arguments) try {
  if (count != 4) return 1;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const std::string_view role = arguments[1];
  const bool on_gpu = std::string_view{arguments[3]} == "cuda";
  if (role.starts_with("serve")) serve(arguments[2], on_gpu, role.ends_with("fork"));
  if (role.starts_with("call")) call(arguments[2], role.ends_with("fork"));
  if (role == "exit") exit_while_serving(arguments[2], on_gpu);
  if (role == "crash") crash(arguments[2], on_gpu);
  return 1;
} catch (const vigil::error& refusal) {
  static_cast<void>(std::fprintf(stderr, "%s\n", refusal.what()));
  return 1;
}
