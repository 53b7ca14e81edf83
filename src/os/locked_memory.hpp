#pragma once

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cerrno>
#include <optional>
#include <string>

namespace vigil::detail {

/// After `mlockall(MCL_FUTURE)`, every mapping counts against `ulimit -l`: a thread's stack, a
/// library, and the addresses that CUDA reserves. If that is so, this says what to do.
inline std::optional<std::string> locked_memory_remedy() {
  rlimit limit{};
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return {};
  const std::size_t too_much = limit.rlim_cur + 1;
  void* const probe = mmap(nullptr, too_much, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe != MAP_FAILED) munmap(probe, too_much);
  if (probe != MAP_FAILED || errno != EAGAIN) return {};
  return fmt::format(
      "the process has called mlockall(MCL_FUTURE), and may lock only {} KiB; set `ulimit -l "
      "unlimited`, or lock with MCL_CURRENT alone once Vigil has started",
      limit.rlim_cur / 1024);
}

}  // namespace vigil::detail
