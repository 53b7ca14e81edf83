#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <catch2/generators/catch_generators.hpp>
#include <csignal>
#include <filesystem>
#include <iostream>

#include "support/fixtures.hpp"

namespace test {
namespace {

std::string beside_tests(const char* name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

/// Runs a program from support/, and returns its wait status.
int run_ending(std::string how, const char* name = "endings") {
  std::string device = where().is_cuda() ? "cuda" : "host";
  std::string program = beside_tests(name);
  std::array<char*, 4> arguments{program.data(), how.data(), device.data(), nullptr};
  pid_t child = 0;
  REQUIRE(posix_spawn(&child, program.c_str(), nullptr, nullptr, arguments.data(), environ) == 0);

  int ending = 0;
  bool ended = false;
  const auto took = time_of(
      [&] { ended = eventually([&] { return waitpid(child, &ending, WNOHANG) == child; }); });
  if (!ended) kill(child, SIGKILL);
  REQUIRE(ended);
  std::cout << how << ": the process lived " << took.count() << " ms\n";
  return ending;
}

}  // namespace

TEST_CASE("a process ends with its own status whatever it leaves running", "[host][gpu][exit]") {
  const std::string how = GENERATE("exit", "static", "held", "stuck", "backlog", "fork");
  CAPTURE(how);
  const int ending = run_ending(how);
  REQUIRE(WIFEXITED(ending));
  CHECK(WEXITSTATUS(ending) == 7);
}

TEST_CASE("a process ends with its own status around a stuck launch", "[gpu][exit]") {
  gpu();
  const int ending = run_ending("launcher");
  REQUIRE(WIFEXITED(ending));
  CHECK(WEXITSTATUS(ending) == 7);
}

TEST_CASE("a plug-in that has used a runtime can be unloaded", "[host][gpu][exit]") {
  const int ending = run_ending(beside_tests("libplug_in_1.so"), "unloader");
  REQUIRE(WIFEXITED(ending));
  CHECK(WEXITSTATUS(ending) == 7);
}

TEST_CASE("SIGINT and SIGTERM end a process under traffic", "[host][gpu][exit]") {
  const int signal = GENERATE(SIGINT, SIGTERM);
  const int ending = run_ending(signal == SIGINT ? "sigint" : "sigterm");
  REQUIRE(WIFSIGNALED(ending));
  CHECK(WTERMSIG(ending) == signal);
}

}  // namespace test
