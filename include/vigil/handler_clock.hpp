#pragma once

#include <cstdint>
#include <string>
#include <vigil/buffer.hpp>
#include <vigil/stats.hpp>

namespace vigil {
namespace detail {

/// Cycles on a GPU, nanoseconds on the host.
struct block_tally {
  unsigned long long ticks;
  unsigned long long runs;
  unsigned long long requests;
};

}  // namespace detail

/// The time inside a handler for the average request.
struct handler_time {
  double sum_us = 0;  ///< Over the blocks that ran it.
  double max_us = 0;  ///< In the slowest of them.
};

[[nodiscard]] std::string to_string(handler_time time);

/// Collects the times of a `vigil::timed` handler, each block's on that block's own clock.
/// Link vigil::measure.
class handler_clock {
 public:
  explicit handler_clock(device where);

  /// `so_far` is the runtime's, for the rate of the clock.
  [[nodiscard]] handler_time read(const stats& so_far) const;

 private:
  template <class>
  friend class timed;

  bool counts_cycles_;
  buffer<detail::block_tally> tallies_;
};

}  // namespace vigil
