#pragma once

#include <vigil/detail/gpu/serve/block_memory.cuh>

namespace vigil::detail::gpu {

/// For one thread. Returns how many cells after the ring's copies the nearest of their pages
/// begins.
__device__ __forceinline__ std::uint32_t find_nearest_page(const ring& wire) {
  const auto address = reinterpret_cast<std::size_t>(wire.copies);
  const auto first = static_cast<std::uint32_t>(round_up(address, page_bytes) - address);
  std::uint32_t nearest = 0;
#pragma unroll 1
  for (std::uint32_t read = 0, shortest = ~0U; read < 6 * copy_pages; ++read) {
    const std::uint32_t offset = (first + read % copy_pages * page_bytes) / sizeof(cell);
    const std::uint32_t began = arch::short_cycles();
    // No client has written there yet, but the test makes the clock wait for the read.
    if (arch::load_cell(wire.copies + offset).header.bits != 0) break;
    const std::uint32_t took = arch::short_cycles() - began;
    if (took < shortest) nearest = offset;
    shortest = min(shortest, took);
  }
  return nearest;
}

/// For one thread, once it has taken over. The first lease chooses for all.
template <class Traits>
__device__ __forceinline__ void place_copies(const server<Traits>& self) {
  if (self.params.number != 1) return;
  for (std::uint32_t i = 0; i < self.rings(); ++i) {
    self.shared.list.move_copies(self.params.rings, blockIdx.x, i, find_nearest_page(self.wire(i)));
  }
  arch::release_to_host(nullptr);  // That, to the host's load of the first heartbeat.
}

}  // namespace vigil::detail::gpu
