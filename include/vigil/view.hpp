#pragma once

#include <vigil/detail/protocol/portability.hpp>
#include <vigil/host_device.hpp>
#ifndef __CUDACC_RTC__
#include <vigil/device.hpp>
#include <vigil/options.hpp>

namespace vigil::detail {

struct array_ref {
  const void* data;
  std::size_t count;
  std::size_t item_bytes;
  std::size_t alignment;
  bool writable;
};

/// The address under which handlers on `where` reach the array. Throws if they cannot.
VIGIL_DETAIL_API std::uintptr_t checked_address(device where, const array_ref& array,
                                                optional_timeout timeout);

}  // namespace vigil::detail
#endif

namespace vigil {

/// Refers to an array that handlers can reach. Unlike a pointer, it may be part of a message.
template <class T>
class view {
 public:
  using value_type = std::remove_const_t<T>;

  view() = default;

#ifndef __CUDACC_RTC__
  /// Refers to the application's own memory. Throws `vigil::error` if `where` cannot reach it,
  /// or after a timeout as for a buffer.
  view(device where, T* data, std::size_t size, optional_timeout timeout = {})
      : address_(detail::checked_address(
            where, {data, size, sizeof(T), alignof(T), !std::is_const_v<T>}, timeout)),
        size_(size) {}
#endif

  template <class Mutable>
    requires std::is_same_v<const Mutable, T>
  VIGIL_HOST_DEVICE view(view<Mutable> other) noexcept
      : address_(other.address_), size_(other.size_) {}

  /// At most `count` items from `offset` on: it never reaches beyond this view.
  [[nodiscard]] VIGIL_HOST_DEVICE view subview(std::size_t offset,
                                               std::size_t count) const noexcept {
    const std::size_t skipped = offset < size_ ? offset : size_;
    const std::size_t left = size_ - skipped;
    return view{address_ + skipped * sizeof(T), count < left ? count : left};
  }

  [[nodiscard]] VIGIL_HOST_DEVICE T* data() const noexcept {
    auto* items = reinterpret_cast<T*>(address_);  // NOLINT(performance-no-int-to-ptr)
#ifdef __CUDA_ARCH__
    // nvcc 13.0 can crash on this for a struct of chars.
    if constexpr (!std::is_class_v<T> || alignof(T) >= 4) __builtin_assume(__isGlobal(items));
#endif
    return items;
  }
  [[nodiscard]] VIGIL_HOST_DEVICE std::size_t size() const noexcept { return size_; }
  [[nodiscard]] VIGIL_HOST_DEVICE bool empty() const noexcept { return size_ == 0; }
  VIGIL_HOST_DEVICE T& operator[](std::size_t index) const noexcept { return data()[index]; }
  [[nodiscard]] VIGIL_HOST_DEVICE T* begin() const noexcept { return data(); }
  [[nodiscard]] VIGIL_HOST_DEVICE T* end() const noexcept { return data() + size_; }

 private:
  template <class>
  friend class view;
  template <class>
  friend class buffer;

  VIGIL_HOST_DEVICE view(std::uintptr_t address, std::size_t size) noexcept
      : address_(address), size_(size) {}

  // An integer, because messages that hold a pointer do not compile.
  std::uintptr_t address_ = 0;
  std::size_t size_ = 0;
};

}  // namespace vigil
