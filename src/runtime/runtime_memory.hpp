#pragma once

#include <cstdint>
#include <vigil/detail/allocation.hpp>

#include "backend/handler_copy.hpp"
#include "runtime/stream_states.hpp"

namespace vigil::detail {

/// Everything that a runtime's kernel touches, and the host's access to the reports in it.
class runtime_memory {
 public:
  runtime_memory(device where, const handler_copy& handler, const options& settings,
                 unsigned replicas, std::uint64_t first_sequence);

  /// The parameters of every lease, but for its number.
  [[nodiscard]] const lease_params& params() const { return params_; }
  [[nodiscard]] control_block& control() const { return *control_; }
  /// Lets the leases up to this one end on time, with or without a successor.
  void allow_end(std::uint64_t lease) const;

  // Over all servers.
  using report_field = std::uint64_t server_report::*;
  [[nodiscard]] std::uint64_t least_reported(report_field field) const;
  [[nodiscard]] std::uint64_t most_reported(report_field field) const;
  [[nodiscard]] std::uint64_t reported(std::uint32_t server, report_field field) const;

 private:
  stream_states streams_;
  allocation mapped_;
  allocation on_device_;
  control_block* control_;
  lease_params params_{};
};

}  // namespace vigil::detail
