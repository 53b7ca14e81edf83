#pragma once

#include <pthread.h>

#include <array>
#include <atomic>
#include <barrier>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <vector>
#include <vigil/detail/server/team_context.hpp>

namespace vigil::detail {

/// The threads of a team on the host back end. The thread that calls `run` has rank 0.
class VIGIL_DETAIL_API cpu_team {
 public:
  using job = std::function<void(std::uint32_t rank)>;

  cpu_team(std::uint32_t threads, std::uint32_t in_blocks) : size(threads), blocks(in_blocks) {}
  cpu_team(const cpu_team&) = delete;
  cpu_team& operator=(const cpu_team&) = delete;
  ~cpu_team();

  /// Runs the job on every rank. If any throws, so does this, and the cpu_team is of no further
  /// use.
  void run(const job& work);
  void sync();

  const std::uint32_t size;
  const std::uint32_t blocks;  ///< One, or one for each thread.
  /// Where each rank leaves its part of a collective.
  std::vector<std::array<std::byte, max_collective_bytes>> parts{size};

 private:
  void run_jobs(std::uint32_t rank);
  void give_up();

  std::barrier<> barrier_{size};
  const job* work_ = nullptr;
  std::atomic<bool> broken_{false};
  std::exception_ptr cause_;
  std::vector<pthread_t> others_;
};

/// A server's teams, whose threads start when they are first needed.
struct cpu_teams {
  explicit cpu_teams(std::uint32_t grid_blocks) : wide{grid_blocks, grid_blocks} {}

  cpu_team usual{4, 1};
  cpu_team wide;  ///< The grid of a handler that declares its blocks.
};

}  // namespace vigil::detail
