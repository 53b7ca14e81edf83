#pragma once

#include <string_view>
#include <vigil/detail/protocol/portability.hpp>

namespace vigil {

// clang-format off
enum class [[nodiscard]] status : std::uint8_t {
  ok,
  full,       ///< Not sent: no free slot or channel.
  timed_out,  ///< Sent and not yet answered. It may still run.
  stopped,    ///< Did not run and never will: the runtime has stopped.
  faulted,    ///< May or may not have run: see `runtime::fault`.
  failed,     ///< Ran, and the handler called `fail`.
  skipped,    ///< Did not run, because a later `latest_only` request has replaced it.
};
// clang-format on

[[nodiscard]] VIGIL_DETAIL_API std::string_view to_string(status value) noexcept;

namespace detail {

struct outcome {
  status state = status::stopped;
  int error_code = 0;
};

[[noreturn]] VIGIL_DETAIL_API void throw_no_value(outcome reason);

}  // namespace detail
}  // namespace vigil
