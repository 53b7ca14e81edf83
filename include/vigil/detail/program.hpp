#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <typeinfo>
#include <vector>
#include <vigil/detail/control.hpp>
#include <vigil/detail/runtime_handle.hpp>
#include <vigil/device.hpp>
#include <vigil/options.hpp>

namespace vigil::detail {

class crew;

/// A copy of a trivially copyable object, whose type is forgotten.
struct erased_object {
  std::shared_ptr<void> storage;
  std::size_t size = 0;

  template <class T>
  static erased_object of(std::shared_ptr<T> object) {
    return {std::move(object), sizeof(T)};
  }
  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(storage.get()), size};
  }
};

/// What the compiled library needs to know of a handler and its request types.
struct program {
  std::vector<const std::type_info*> request_types;
  erased_object handler;
  erased_object initial_state;

  std::uint32_t request_cells = 0;
  std::uint32_t head_cells = 0;
  std::uint32_t reply_cells = 0;
  std::uint32_t lookouts = 0;
  std::uint64_t batched_kinds = 0;
  bool has_grid = false;

  /// Takes a `lease_plan` and the handler. Null if nvcc did not compile the handler.
  const void* kernel = nullptr;
  std::uint32_t block_threads = 0;
  std::size_t shared_bytes = 0;
  std::size_t grid_bytes = 0;

  /// Null unless the handler opts in to the host back end.
  void (*serve_on_host)(const lease_plan&, const void* handler, std::uint32_t channel,
                        crew&) = nullptr;
};

/// Conditions that tests cannot bring about otherwise.
struct overrides {
  std::uint64_t first_sequence = 0;
  bool display_watchdog = false;
};

runtime_handle start_program(device where, const program& code, const options& settings,
                             const overrides& fakes = {});

}  // namespace vigil::detail
