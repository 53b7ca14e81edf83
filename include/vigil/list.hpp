#pragma once

#include <vigil/detail/protocol/portability.hpp>
#include <vigil/host_device.hpp>
#ifndef __CUDACC_RTC__
#include <span>

namespace vigil::detail {
[[noreturn]] VIGIL_DETAIL_API void throw_list_overflow(std::size_t size, std::size_t capacity);
}
#endif

namespace vigil {

/// Up to `Capacity` items. As a message, or as its last member, only the items in use travel.
template <class T, std::size_t Capacity>
class list {
 public:
  using value_type = T;

  // Leaves the items uninitialised, even in `list{}`: a short list must not pay for its capacity.
  VIGIL_HOST_DEVICE constexpr list() noexcept {
    if constexpr (std::is_trivially_default_constructible_v<T> && std::is_copy_assignable_v<T>) {
      // A constant, such as the state in an image, has no uninitialised part.
      if (__builtin_is_constant_evaluated()) {
        for (T& item : items_) item = T{};
      }
    }
  }

#ifndef __CUDACC_RTC__
  /// Throws `vigil::error` if the items do not fit.
  explicit list(std::span<const T> items) {
    if (!resize(items.size())) detail::throw_list_overflow(items.size(), Capacity);
    for (std::size_t i = 0; i < items.size(); ++i) items_[i] = items[i];
  }
#endif

  /// Returns false, and changes nothing, if the list is full. For one thread at a time.
  [[nodiscard]] VIGIL_HOST_DEVICE bool push_back(const T& item) noexcept {
    if (size_ == Capacity) return false;
    items_[size_++] = item;
    return true;
  }

  /// Sets the size without touching the items, so that a team can fill them side by side.
  /// Returns false, and changes nothing, beyond the capacity.
  [[nodiscard]] VIGIL_HOST_DEVICE bool resize(std::size_t size) noexcept {
    if (size > Capacity) return false;
    size_ = static_cast<std::uint32_t>(size);
    return true;
  }

  VIGIL_HOST_DEVICE void clear() noexcept { size_ = 0; }

  [[nodiscard]] VIGIL_HOST_DEVICE static constexpr std::size_t capacity() { return Capacity; }
  [[nodiscard]] VIGIL_HOST_DEVICE std::size_t size() const noexcept { return size_; }
  [[nodiscard]] VIGIL_HOST_DEVICE bool empty() const noexcept { return size_ == 0; }

  VIGIL_HOST_DEVICE T& operator[](std::size_t index) noexcept { return items_[index]; }
  VIGIL_HOST_DEVICE const T& operator[](std::size_t index) const noexcept { return items_[index]; }
  [[nodiscard]] VIGIL_HOST_DEVICE T* begin() noexcept { return items_; }
  [[nodiscard]] VIGIL_HOST_DEVICE T* end() noexcept { return items_ + size_; }
  [[nodiscard]] VIGIL_HOST_DEVICE const T* begin() const noexcept { return items_; }
  [[nodiscard]] VIGIL_HOST_DEVICE const T* end() const noexcept { return items_ + size_; }

 private:
  std::uint32_t size_ = 0;
  T items_[Capacity];
};

}  // namespace vigil
