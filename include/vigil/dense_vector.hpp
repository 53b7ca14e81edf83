#pragma once

#include <vigil/detail/protocol/portability.hpp>
#include <vigil/host_device.hpp>

namespace vigil {

/// `Size` numbers, aligned so that a GPU reads several at once. It may be part of a message.
template <class T, std::size_t Size>
struct alignas(16) dense_vector {
  using value_type = T;

  T items[Size];

  [[nodiscard]] VIGIL_HOST_DEVICE static constexpr std::size_t size() { return Size; }
  VIGIL_HOST_DEVICE T& operator[](std::size_t index) { return items[index]; }
  VIGIL_HOST_DEVICE const T& operator[](std::size_t index) const { return items[index]; }
  [[nodiscard]] VIGIL_HOST_DEVICE T* begin() { return items; }
  [[nodiscard]] VIGIL_HOST_DEVICE T* end() { return items + Size; }
  [[nodiscard]] VIGIL_HOST_DEVICE const T* begin() const { return items; }
  [[nodiscard]] VIGIL_HOST_DEVICE const T* end() const { return items + Size; }
};

}  // namespace vigil
