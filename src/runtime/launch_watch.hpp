#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <functional>

namespace vigil::detail {

/// A lease waits for the launch of its successor. But that may be stuck behind a call which waits
/// for the lease, such as `cudaFree`. This thread tells the two kinds of stuck launch apart:
/// pinning holds up the driver's pointer queries too, and calls that wait for the GPU do not. No
/// document promises that, and a wrong guess costs a gap or a grace.
class launch_watch {
 public:
  /// The thread calls `query` while a launch is stuck, and `allow_end(its lease)` if that returns.
  launch_watch(std::function<void()> query, std::function<void(std::uint64_t)> allow_end);
  launch_watch(const launch_watch&) = delete;
  launch_watch& operator=(const launch_watch&) = delete;
  ~launch_watch();

  void note_launching(std::uint64_t lease);
  void note_launched() { launching_ = none; }

 private:
  static constexpr std::uint64_t none = 0;
  static constexpr std::uint64_t closing = ~std::uint64_t{0};

  void watch();

  std::function<void()> query_;
  std::function<void(std::uint64_t)> allow_end_;
  std::atomic<std::uint64_t> launching_{none};
  std::atomic<std::uint32_t> changes_{0};
  pthread_t thread_;
};

}  // namespace vigil::detail
