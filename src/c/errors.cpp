#include "c/errors.hpp"

#include <array>

namespace vigil::detail::c {
namespace {

static_assert(VIGIL_FULL == static_cast<int>(status::full) &&
              VIGIL_FAILED == static_cast<int>(status::failed));

thread_local std::array<char, 2048> last_text{};
thread_local int last_code = 0;

}  // namespace

std::span<char> error_text() { return std::span{last_text}.first(last_text.size() - 1); }

vigil_status report_failure(outcome reason) {
  switch (reason.state) {
    case status::full:
      return report(VIGIL_FULL,
                    "vigil: no channel or slot was free; poll the channel, destroy one, or raise "
                    "the options channels or depth");
    case status::timed_out:
      return report(VIGIL_TIMED_OUT, "vigil: the time is up, and the handler may still run");
    case status::faulted:
      return report(VIGIL_FAULTED,
                    "vigil: the runtime has faulted; vigil_get_fault names the cause");
    case status::failed:
      last_code = reason.error_code;
      return report(VIGIL_FAILED, "vigil: the handler reported error code {}", reason.error_code);
    default: return report(VIGIL_STOPPED, "vigil: the runtime has stopped");
  }
}

}  // namespace vigil::detail::c

const char* vigil_last_error() { return vigil::detail::c::last_text.data(); }

int vigil_last_error_code() { return vigil::detail::c::last_code; }

const char* vigil_status_name(vigil_status status) {
  static constexpr std::array names{"ok",     "full",  "timed_out", "stopped", "faulted",
                                    "failed", "empty", "invalid",   "error"};
  return static_cast<std::size_t>(status) < names.size() ? names[status] : "unknown";
}
