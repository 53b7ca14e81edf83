#pragma once

#include <cstdint>
#include <span>
#include <vigil/detail/allocation.hpp>
#include <vigil/detail/control.hpp>
#include <vigil/detail/program.hpp>

namespace vigil::detail {

/// Everything that a runtime's kernel touches, and the host's access to the control words in it.
class runtime_memory {
 public:
  runtime_memory(device where, const program& code, const options& settings,
                 std::uint64_t first_sequence);

  /// The plan of every lease, but for its number.
  [[nodiscard]] const lease_plan& plan() const { return plan_; }

  [[nodiscard]] std::uint64_t control() const;
  void set_control(std::uint64_t value);

  using report_field = std::uint64_t channel_report::*;
  [[nodiscard]] std::uint64_t reported(std::uint32_t channel, report_field field) const;
  [[nodiscard]] std::uint64_t least_reported(report_field field) const;
  [[nodiscard]] std::uint64_t most_reported(report_field field) const;

 private:
  allocation mapped_;
  allocation on_device_;
  std::uint64_t* control_;
  lease_plan plan_{};
};

}  // namespace vigil::detail
