#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vigil/options.hpp>

#include "cuda/worker.hpp"
#include "os/deadline.hpp"
#include "os/fail.hpp"

namespace vigil::detail {

/// More than any machine holds, and far from overflowing.
inline constexpr std::size_t max_allocation_bytes = std::size_t{1} << 46;

/// How long an operation on so many bytes may take, from now.
class memory_timeout {
 public:
  memory_timeout(optional_timeout given, std::size_t bytes)
      : length_(given.value_or(
            fixed + per_byte * static_cast<std::int64_t>(std::min(bytes, max_allocation_bytes)))),
        bytes_(bytes) {}

  /// Has the worker run the job, and throws if the time is up first.
  void run(std::string_view action, const context& in,
           std::function<void(cuda_worker::caller&)> job) const {
    if (cuda_worker::run(in, end_ - steady_clock::now(), std::move(job))) return;
    fail("cannot {} {} bytes within {:g} s, as {}", action, bytes_,
         std::chrono::duration<double>{length_}.count(),
         cuda_worker::explain_delay(
             "look for a kernel that does not end, or pass a longer timeout"));
  }

 private:
  static constexpr std::chrono::seconds fixed{30};
  /// Pinning, the slowest operation, takes a tenth of this.
  static constexpr std::chrono::nanoseconds per_byte{10};

  std::chrono::nanoseconds length_;
  deadline end_ = deadline_after(length_);
  std::size_t bytes_;
};

}  // namespace vigil::detail
