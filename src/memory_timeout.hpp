#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vigil/options.hpp>

#include "fail.hpp"

namespace vigil::detail {

/// How long an operation on so many bytes may take.
class memory_timeout {
 public:
  memory_timeout(optional_timeout given, std::size_t bytes)
      : value_(given.value_or(least +
                              per_byte * static_cast<std::int64_t>(std::min(bytes, most_bytes)))),
        bytes_(bytes) {}

  [[nodiscard]] std::chrono::nanoseconds value() const { return value_; }

  [[noreturn]] void fail_to(std::string_view action) const {
    fail(
        "cannot {} {} bytes within {:g} s, as other work keeps the GPU or its driver busy; look "
        "for a kernel that does not end, or pass a longer timeout",
        action, bytes_, std::chrono::duration<double>{value_}.count());
  }

 private:
  static constexpr std::chrono::seconds least{30};
  /// Pinning, the slowest operation, takes a tenth of this.
  static constexpr std::chrono::nanoseconds per_byte{10};
  /// Keeps a wrong size from overflowing the sum.
  static constexpr std::size_t most_bytes = std::size_t{1} << 46;

  std::chrono::nanoseconds value_;
  std::size_t bytes_;
};

}  // namespace vigil::detail
