#include <vigil/detail/client/status.hpp>
#include <vigil/detail/protocol/cell.hpp>
#include <vigil/list.hpp>

#include "os/fail.hpp"

namespace vigil {

std::string_view to_string(status value) noexcept {
  switch (value) {
    case status::ok: return "ok";
    case status::full: return "full";
    case status::timed_out: return "timed_out";
    case status::stopped: return "stopped";
    case status::faulted: return "faulted";
    case status::failed: return "failed";
    case status::skipped: return "skipped";
  }
  return "invalid";
}

void detail::throw_no_value(outcome reason) {
  switch (reason.state) {
    case status::full:
      fail(
          "no response (full): no channel or slot was free; poll the channel, close one, or raise "
          "options::channels or options::depth");
    case status::timed_out:
      fail(
          "no response (timed_out): the request may still run; allow a longer timeout, or see "
          "what runtime::stop reports");
    case status::faulted: fail("no response (faulted): runtime::fault() names the cause");
    case status::skipped:
      fail("no response (skipped): a later request of the same type and stream has replaced it");
    case status::failed:
      if (reason.error_code == stream_out_of_range)
        fail(
            "no response (failed): the request's stream_id is not below options::streams, as given "
            "to start or connect");
      if (reason.error_code == malformed_request)
        fail("no response (failed): the request was damaged, or a list is above its capacity");
      fail("no response (failed): the handler reported error code {}", reason.error_code);
    default: fail("no response (stopped): the runtime is not running, or the channel is closed");
  }
}

void detail::throw_list_overflow(std::size_t size, std::size_t capacity) {
  fail("{} items do not fit a list of capacity {}; raise it, or send a view", size, capacity);
}

}  // namespace vigil
