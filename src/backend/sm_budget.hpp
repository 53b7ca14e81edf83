#pragma once

#include "backend/kernel.hpp"
#include "cuda/context.hpp"

namespace vigil::detail {

/// A runtime's share of a GPU's SMs, counted against those of the process's other runtimes.
class sm_budget {
 public:
  /// Takes room for two leases if `overlap` and they fit, and otherwise for one. Throws, with the
  /// numbers, if even that does not fit. `home` is current, and `option` sets the number of blocks.
  sm_budget(const context& home, double sms_of_a_lease, const launch_shape& shape, bool overlap,
            std::string_view option);
  sm_budget(const sm_budget&) = delete;
  sm_budget& operator=(const sm_budget&) = delete;
  ~sm_budget();

  [[nodiscard]] bool overlaps() const { return overlaps_; }
  /// Whether the GPU has other runtimes. It takes no lock.
  [[nodiscard]] bool shares_gpu() const;

 private:
  struct totals;

  void add(long taken, long blocks);

  totals& of_gpu_;
  totals& of_context_;  ///< A green context has only some of the GPU's SMs.
  long taken_ = 0;
  long blocks_ = 0;
  bool overlaps_ = false;
};

}  // namespace vigil::detail
