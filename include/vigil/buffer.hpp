#pragma once

#include <chrono>
#include <cstddef>
#include <span>
#include <type_traits>
#include <vigil/detail/allocation.hpp>
#include <vigil/view.hpp>

namespace vigil {

/// Owns a zeroed array that handlers can reach. Its memory is freed when no request in flight and
/// no running handler can refer to it. The destructor returns at once, unless this is the last of
/// Vigil's objects on its GPU: then it waits up to a second for the frees, so that a reset is safe.
/// The application's own kernels and copies must have finished with it by then.
///
/// Making and copying throw `vigil::error` after a timeout: by default 30 s, and 10 s more for each
/// GB.
template <class T>
class buffer {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T>,
                "vigil: the items of a buffer must be trivially copyable and not const");

 public:
  buffer() = default;

  /// Pinned host memory, which handlers reach over the bus: for data that is used once.
  [[nodiscard]] static buffer mapped(device where, std::size_t size,
                                     optional_timeout timeout = {}) {
    return buffer{where, detail::memory_kind::mapped, size, timeout};
  }

  /// The GPU's own memory: for data that is used again and again.
  [[nodiscard]] static buffer on_device(device where, std::size_t size,
                                        optional_timeout timeout = {}) {
    return buffer{where, detail::memory_kind::device, size, timeout};
  }

  [[nodiscard]] std::size_t size() const noexcept { return memory_.bytes() / sizeof(T); }

  [[nodiscard]] vigil::view<T> view() & noexcept { return {memory_.address(), size()}; }
  [[nodiscard]] vigil::view<const T> view() const& noexcept { return {memory_.address(), size()}; }

  /// The items of a mapped buffer. Throws for device memory, on the host back end too.
  [[nodiscard]] std::span<T> span() & { return {static_cast<T*>(memory_.host_data()), size()}; }
  [[nodiscard]] std::span<const T> span() const& {
    return {static_cast<const T*>(memory_.host_data()), size()};
  }

  /// Copies into the start of the buffer, and returns when handlers can see the copy.
  void upload(std::span<const T> items, optional_timeout timeout = {}) {
    memory_.upload(items.data(), items.size_bytes(), timeout);
  }
  /// Copies from the start of the buffer.
  void download(std::span<T> items, optional_timeout timeout = {}) const {
    memory_.download(items.data(), items.size_bytes(), timeout);
  }

 private:
  buffer(device where, detail::memory_kind kind, std::size_t size, optional_timeout timeout)
      : memory_(where, kind, size, sizeof(T), timeout) {}

  detail::allocation memory_;
};

/// Waits until the memory of every destroyed buffer and runtime is freed. Returns false if some is
/// still in use when the time is up.
[[nodiscard]] VIGIL_DETAIL_API bool wait_until_freed(std::chrono::nanoseconds timeout);

}  // namespace vigil
