#pragma once

#include <vigil/detail/gpu/ptx/arch.cuh>
#include <vigil/detail/server/assignment.hpp>

namespace vigil::detail::gpu {

/// Keeps the polls of one ring's lookouts evenly spaced in time.
class time_slot {
 public:
  time_slot() = default;
  /// `first` is when the lease began to poll.
  __device__ time_slot(std::uint32_t first, std::uint32_t period, const assignment& mine)
      : next_(first + mine.copy * period / mine.copies), period_(mine.copies > 1 ? period : 0) {}

  [[nodiscard]] __device__ bool has_come() const {
    return next_ - arch::short_cycles() - 1 >= period_;
  }

  /// A lookout that is only a little late for its slot keeps it.
  __device__ void skip_missed() {
    const std::uint32_t late = arch::short_cycles() - next_;
    if (period_ != 0 && late > period_ / 4 && -late > period_)
      next_ += late - late % period_ + period_;
  }

  __device__ void advance() { next_ += period_; }

 private:
  std::uint32_t next_ = 0;
  std::uint32_t period_ = 0;  ///< Zero if the lookout has its ring to itself.
};

}  // namespace vigil::detail::gpu
