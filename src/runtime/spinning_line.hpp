#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <vector>

namespace vigil::detail {

/// A few threads that wait without sleeping, in the order in which they came. Any may leave early.
class spinning_line {
 public:
  using place = std::atomic<std::uint64_t>;

  explicit spinning_line(std::size_t places) : places_(places) {}

  /// Returns null if `most` threads are there already.
  [[nodiscard]] place* join(std::size_t most) {
    if (length_++ < std::min(most, places_.size())) {
      const std::uint64_t arrival = ++arrivals_;
      // A place is free for each thread that is counted, but the free ones may move meanwhile.
      for (std::size_t i = 0;; i = (i + 1) % places_.size()) {
        if (std::uint64_t seen = vacant; places_[i].compare_exchange_strong(seen, arrival))
          return &places_[i];
      }
    }
    --length_;
    return nullptr;
  }

  [[nodiscard]] bool is_front(const place& own) const {
    const std::uint64_t arrival = own.load(std::memory_order_relaxed);
    return std::ranges::none_of(places_, [&](const place& other) {
      const std::uint64_t seen = other.load(std::memory_order_relaxed);
      return seen != vacant && seen < arrival;
    });
  }

  void leave(place& own) {
    own = vacant;
    --length_;
  }

  [[nodiscard]] bool is_empty() const { return length_.load(std::memory_order_relaxed) == 0; }

 private:
  static constexpr std::uint64_t vacant = 0;

  std::vector<place> places_;
  std::atomic<std::uint64_t> arrivals_{0};
  std::atomic<std::size_t> length_{0};
};

}  // namespace vigil::detail
