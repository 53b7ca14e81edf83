#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <string_view>
#include <vigil/device.hpp>

namespace bench {

enum class neighbour_kind : std::uint8_t { matrix_products, copies, allocation, streaming };

std::string_view to_string(neighbour_kind kind);

/// One unit of other CUDA work, set up and warmed, which returns when the unit is done.
std::function<void()> prepare_neighbour(vigil::device gpu, neighbour_kind kind);

/// The unit of a kernel that streams over 512 MiB, not yet warmed.
std::function<void()> prepare_streaming(vigil::device gpu);

/// Repeats a unit of work on another thread for as long as it lives.
class neighbour {
 public:
  neighbour(vigil::device gpu, std::function<void()> unit);
  neighbour(const neighbour&) = delete;
  neighbour& operator=(const neighbour&) = delete;
  ~neighbour() { ending_ = true; }

  /// Units done so far. Throws if one has failed.
  std::uint64_t units();

 private:
  std::atomic<bool> ending_{false};
  std::atomic<std::uint64_t> units_{0};
  std::future<void> thread_;
};

}  // namespace bench
