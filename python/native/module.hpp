#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <optional>
#include <vigil/detail/runtime_handle.hpp>
#include <vigil/device.hpp>

namespace vigil::python {

namespace nb = nanobind;

/// A runtime, and the objects whose memory its kernel may touch.
struct served_runtime {
  explicit served_runtime(detail::runtime_handle started) : handle(std::move(started)) {}
  served_runtime(const served_runtime&) = delete;
  served_runtime& operator=(const served_runtime&) = delete;
  ~served_runtime();

  status stop(optional_timeout timeout);

  detail::runtime_handle handle;
  nb::list kept;
  bool is_stuck = false;
  // For `lent_client`.
  detail::client* spare = nullptr;
  std::atomic<unsigned> borrowers{0};
};

/// -1 is the host back end.
inline device device_of(int ordinal) {
  return ordinal == -1 ? device::host() : device::cuda(ordinal);
}

/// Infinity is `no_timeout`.
std::chrono::nanoseconds duration_of(double seconds);
inline optional_timeout timeout_of(std::optional<double> seconds) {
  return seconds ? duration_of(*seconds) : optional_timeout{};
}

void bind_runtimes(nb::module_& module);
void bind_calls(nb::module_& module);
void bind_memory(nb::module_& module);

}  // namespace vigil::python
