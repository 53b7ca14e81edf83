#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>
#include <vigil/detail/handler/team_context.hpp>

namespace vigil::detail {

/// The threads of a team on the host back end. The thread that calls `run` has rank 0. Its
/// functions are virtual, so that an image needs no symbol of the library.
class cpu_team {
 public:
  using job = std::function<void(std::uint32_t rank)>;

  cpu_team(std::uint32_t threads, std::uint32_t in_blocks) : size(threads), blocks(in_blocks) {}
  cpu_team(const cpu_team&) = delete;
  cpu_team& operator=(const cpu_team&) = delete;

  /// Runs the job on every rank. If any throws, so does this, and the cpu_team is of no further
  /// use.
  virtual void run(const job& work) = 0;
  virtual void sync() = 0;

  const std::uint32_t size;
  const std::uint32_t blocks;  ///< One, or one for each thread.
  /// Where each rank leaves its part of a collective.
  std::vector<std::array<std::byte, max_collective_bytes>> parts{size};

 protected:
  ~cpu_team() = default;
};

/// A server's teams.
struct cpu_teams {
  cpu_team& usual;
  cpu_team& wide;  ///< The grid of a handler that declares its blocks.
};

}  // namespace vigil::detail
