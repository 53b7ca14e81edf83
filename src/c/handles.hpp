#pragma once

#include <vigil/vigil.h>

#include <span>
#include <vigil/detail/runtime_handle.hpp>
#include <vigil/device.hpp>

#include "c/errors.hpp"

struct vigil_runtime {
  vigil::detail::runtime_handle handle;
  std::span<const vigil::detail::request_kind> kinds = handle.kinds();
};

namespace vigil::detail::c {

inline device device_of(int number) {
  return number == VIGIL_HOST ? device::host() : device::cuda(number);
}

inline optional_timeout timeout_of(std::int64_t ns) {
  return ns == VIGIL_DEFAULT_TIMEOUT ? optional_timeout{} : std::chrono::nanoseconds{ns};
}

/// Stores the handle that `work` returns, or null if it throws.
template <class Handle, class Work>
vigil_status make(Handle** result, Work work) {
  *result = nullptr;
  return guarded([&] { *result = new Handle{work()}; });
}

}  // namespace vigil::detail::c
