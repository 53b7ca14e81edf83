#pragma once

#include <cstddef>
#include <cstdint>
#include <vigil/detail/wire.hpp>

namespace vigil::detail {

inline constexpr std::uint32_t max_grid_blocks = 2048;

/// The control word, which only the host writes: one of these, or the number of the lease to hold.
inline constexpr std::uint64_t control_run = 0;
inline constexpr std::uint64_t control_stop = ~std::uint64_t{0};

/// What a channel's server tells the host, in mapped memory. Only the server writes it.
struct alignas(128) channel_report {
  std::uint64_t heartbeat;  ///< Changes whenever the server reads the control word.
  std::uint64_t served;     ///< Every request before this sequence has finished.
  std::uint64_t retired;    ///< The last lease that has ended.
  std::uint64_t held;       ///< The last lease that has seen itself held.
  std::uint64_t gaps;
  std::uint64_t longest_gap_ns;
  std::uint64_t clock_khz;
};

/// What one lease leaves to the next on a channel.
struct lease_legacy {
  std::uint64_t served;  ///< Requests so far.
  std::uint64_t debt_ns;
  std::uint64_t retired_at_ns;
  std::uint64_t gaps;
  std::uint64_t longest_gap_ns;
  std::uint32_t read_cycles;  ///< How long a read of mapped memory takes.
};

/// In device memory, one for each channel. Whichever lease `progress` names owns all of it.
struct alignas(128) handover {
  std::uint64_t progress;
  lease_legacy legacy;
};

/// In device memory. Each word holds a lease's number above 32 bits of nanoseconds. They only
/// shorten leases, so it does not matter which channel's write wins.
struct lease_pace {
  std::uint64_t overrun;    ///< By how much a channel has overrun the lease.
  std::uint64_t first_end;  ///< When the lease ends on the channel that began it first.
};

/// The parameters of one lease. Leases are numbered from 1.
struct lease_plan {
  std::uint64_t number;
  std::uint64_t length_ns;
  std::uint64_t first_sequence;
  std::uint32_t channels;
  bool overtime;
  ring first_ring;
  std::size_t channel_cells;
  const std::uint64_t* control;
  channel_report* reports;
  handover* handovers;
  lease_pace* pace;
  void* saved_state;
  void* grid_memory;

  [[nodiscard]] VIGIL_DETAIL_INLINE ring ring_of(std::uint32_t channel) const {
    return first_ring.shifted(channel * channel_cells);
  }
};

}  // namespace vigil::detail
