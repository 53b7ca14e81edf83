#pragma once

#include <memory>
#include <vigil/device.hpp>
#include <vigil/options.hpp>

namespace vigil::detail {

enum class memory_kind : std::uint8_t { mapped, device };

struct memory_block;

/// Zeroed bytes, aligned to 256, that are handed to the reclaimer instead of being freed in place.
class VIGIL_DETAIL_API allocation {
 public:
  allocation() = default;
  allocation(device where, memory_kind kind, std::size_t count, std::size_t item_bytes = 1,
             optional_timeout timeout = {});
  allocation(allocation&&) noexcept = default;
  allocation& operator=(allocation&&) noexcept = default;

  [[nodiscard]] std::size_t bytes() const noexcept;
  [[nodiscard]] void* data() const noexcept;
  [[nodiscard]] std::uintptr_t address() const noexcept {
    return reinterpret_cast<std::uintptr_t>(data());
  }
  /// Throws unless the memory is mapped.
  [[nodiscard]] void* host_data() const;

  void upload(const void* source, std::size_t bytes, optional_timeout timeout = {});
  void download(void* target, std::size_t bytes, optional_timeout timeout = {}) const;

 private:
  /// Shared only with the worker's jobs.
  std::shared_ptr<memory_block> block_;
};

}  // namespace vigil::detail
