#pragma once

#include <chrono>
#include <cstddef>
#include <memory>

#include "memory_block.hpp"

// Copies to and from a block of device memory. CUDA never sees the caller's memory, so that a copy
// can be left behind: these return false if the time is up, and do not touch that memory again.
namespace vigil::detail {

[[nodiscard]] bool copy_to_block(const std::shared_ptr<memory_block>& block, const void* source,
                                 std::size_t bytes, std::chrono::nanoseconds timeout);
[[nodiscard]] bool copy_from_block(const std::shared_ptr<memory_block>& block, void* target,
                                   std::size_t bytes, std::chrono::nanoseconds timeout);

}  // namespace vigil::detail
