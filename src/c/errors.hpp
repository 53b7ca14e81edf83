#pragma once

#include <fmt/format.h>
#include <vigil/vigil.h>

#include <exception>
#include <span>
#include <vigil/detail/client/status.hpp>

// How the C API reports what went wrong. Nothing here allocates or throws.
namespace vigil::detail::c {

/// This thread's text for `vigil_last_error`, less its terminator.
std::span<char> error_text();

template <class... Args>
[[gnu::cold]] vigil_status report(vigil_status status, fmt::format_string<Args...> message,
                                  Args&&... args) {
  const std::span<char> text = error_text();
  *fmt::format_to_n(text.data(), text.size(), message, std::forward<Args>(args)...).out = 0;
  return status;
}

/// The two enums agree up to `failed`. C had given the next number to `VIGIL_EMPTY` by then.
constexpr vigil_status status_for_c(status value) {
  return value == status::skipped ? VIGIL_SKIPPED : static_cast<vigil_status>(value);
}

vigil_status report_failure(outcome reason);

inline vigil_status report(outcome reason) {
  return reason.state == status::ok ? VIGIL_OK : report_failure(reason);
}

/// Returns from the function if the pointer is null.
#define VIGIL_REQUIRE(pointer) \
  if ((pointer) == nullptr)    \
  return vigil::detail::c::report(VIGIL_INVALID, "vigil: {}: {} is NULL", __func__, #pointer)

/// Runs set-up, which may throw.
template <class Work>
vigil_status guarded(Work work) {
  try {
    work();
    return VIGIL_OK;
  } catch (const std::exception& thrown) {
    return report(VIGIL_ERROR, "{}", thrown.what());
  }
}

}  // namespace vigil::detail::c
