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
  static constexpr std::uint32_t size = 4;
  using job = std::function<void(std::uint32_t rank)>;

  cpu_team() = default;
  cpu_team(const cpu_team&) = delete;
  cpu_team& operator=(const cpu_team&) = delete;
  ~cpu_team();

  /// Runs the job on every rank. If any throws, so does this, and the cpu_team is of no further
  /// use.
  void run(const job& work);
  void sync();

  /// Where each rank leaves its part of a collective.
  std::array<std::array<std::byte, max_collective_bytes>, size> parts{};

 private:
  void run_jobs(std::uint32_t rank);
  void give_up();

  std::barrier<> barrier_{size};
  const job* work_ = nullptr;
  std::atomic<bool> broken_{false};
  std::exception_ptr cause_;
  std::vector<pthread_t> others_;
};

}  // namespace vigil::detail
