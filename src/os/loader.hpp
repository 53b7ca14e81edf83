#pragma once

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>

namespace vigil::detail {

/// Whether this thread runs a library's constructor, and so keeps others from loading libraries.
inline bool inside_loader() {
  std::array<void*, 128> frames{};
  const int count = backtrace(frames.data(), frames.size());
  return std::any_of(frames.begin(), frames.begin() + count, [](void* frame) {
    Dl_info found{};
    return dladdr(frame, &found) != 0 &&
           reinterpret_cast<unsigned long>(found.dli_fbase) == getauxval(AT_BASE);
  });
}

/// Changes whenever a library is loaded.
inline unsigned long long library_loads() {
  unsigned long long loads = 0;
  const auto read = [](dl_phdr_info* first, std::size_t, void* out) {
    *static_cast<unsigned long long*>(out) = first->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &loads);
  return loads;
}

}  // namespace vigil::detail
