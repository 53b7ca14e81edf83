// Where Vigil's threads run.

#include <sched.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <set>

#include "support/fixtures.hpp"

namespace test {
namespace {

using core_set = std::set<unsigned>;

core_set cores_of(pid_t thread) {
  cpu_set_t mask;
  core_set cores;
  if (sched_getaffinity(thread, sizeof mask, &mask) != 0) return cores;
  for (unsigned core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.insert(core);
  }
  return cores;
}

/// Of all threads that have one of these names.
core_set cores_of_threads(const std::set<std::string>& names) {
  core_set all;
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    std::string name;
    std::ifstream{task.path() / "comm"} >> name;
    if (names.contains(name)) all.merge(cores_of(std::stoi(task.path().filename())));
  }
  return all;
}

template <class Work>
auto pinned_to(unsigned core, Work work) {
  const auto pinned = [=] {
    cpu_set_t one{};
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
    return work();
  };
  return std::async(std::launch::async, pinned).get();
}

}  // namespace

// CTest runs this under taskset too.
TEST_CASE("the keeper leaves a pinned caller's core, but not the process's", "[host][gpu][mask]") {
  core_set allowed = cores_of(getpid());
  const unsigned core = *allowed.begin();
  const auto server = pinned_to(core, [device = where()] { return start(device); });
  if (allowed.size() > 1) allowed.erase(core);
  CHECK(cores_of_threads({"vigil-keeper"}) == allowed);
}

TEST_CASE("Vigil's threads run on the cores that the options name", "[host][gpu]") {
  const vigil::device device = where();
  const unsigned core = *cores_of(getpid()).rbegin();
  const auto server = start(device, {.cores = {core}});
  REQUIRE(server.call(Reverse<1>{}));
  CHECK(cores_of_threads({"vigil-keeper", "vigil-worker", "vigil-host", "vigil-team"}) ==
        core_set{core});
  CHECK_THROWS_WITH(start(device, {.cores = {100'000}}), ContainsSubstring("options::cores"));
}

TEST_CASE("a real-time caller is served, or told why it cannot be", "[host][gpu]") {
  const vigil::device device = where();
  if (cores_of(getpid()).size() < 2) SKIP("needs two cores");
  const unsigned core = *cores_of(getpid()).begin();
  std::string refusal;
  const auto served = pinned_to(core, [&]() -> std::optional<bool> {
    const sched_param priority{10};
    if (sched_setscheduler(0, SCHED_FIFO, &priority) != 0) return {};
    const bool answered = static_cast<bool>(start(device).call(Echo{}));
    try {
      if (device.is_cuda()) start(device, {.cores = {core}});
    } catch (const vigil::error& thrown) {
      refusal = thrown.what();
    }
    return answered;
  });
  if (!served) SKIP("needs the right to use SCHED_FIFO");
  CHECK(served == true);
  if (device.is_cuda()) CHECK_THAT(refusal, ContainsSubstring("real-time"));
}

}  // namespace test
