#pragma once

#include <emmintrin.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vigil/detail/cpu_port.hpp>
#include <vigil/detail/wire.hpp>

namespace vigil::detail {

/// Cell `index` of a message of `size` bytes.
inline __m128i pack_cell(const std::byte* message, std::size_t size, std::uint32_t index,
                         wire_tag tag) {
  const std::size_t offset = std::size_t{index} * cell_payload_bytes;
  __m128i payload = _mm_setzero_si128();
  if (offset + sizeof(cell) <= size) {
    std::memcpy(&payload, message + offset, sizeof(cell));
  } else if (offset + cell_payload_bytes <= size) {
    std::memcpy(&payload, message + offset, cell_payload_bytes);
  } else {
    std::memcpy(&payload, message + offset, size - offset);
  }
  return _mm_or_si128(_mm_and_si128(payload, _mm_set_epi32(0, -1, -1, -1)),
                      _mm_set_epi32(static_cast<int>(tag.bits), 0, 0, 0));
}

inline wire_tag tag_of(__m128i value) {
  return {static_cast<std::uint32_t>(_mm_cvtsi128_si32(_mm_shuffle_epi32(value, 3)))};
}

/// Copies out the cells from `next` on that have arrived, and returns the first that has not.
/// A whole cell is stored where there is room: the next one overwrites its tag.
template <std::size_t Capacity>
std::uint32_t unpack_cells(const cell* slot, wire_tag tag, std::uint32_t next, std::byte* message) {
  constexpr std::uint32_t capacity_cells = cells_for(Capacity);
  constexpr std::size_t last_offset = std::size_t{capacity_cells - 1} * cell_payload_bytes;
  for (; next < tag.cells(); ++next) {
    const __m128i value = cpu::load_vector(slot + next);
    if (tag_of(value).bits != tag.bits) break;
    const std::size_t offset = std::size_t{next} * cell_payload_bytes;
    if (offset + sizeof(cell) <= Capacity) {
      std::memcpy(message + offset, &value, sizeof(cell));
    } else if (offset + cell_payload_bytes <= Capacity) {
      std::memcpy(message + offset, &value, cell_payload_bytes);
    } else {
      std::memcpy(message + last_offset, &value, Capacity - last_offset);
    }
  }
  return next;
}

/// Whether the whole message with this stamp is in the slot.
inline bool has_arrived(const cell* slot, std::uint32_t stamp) {
  const wire_tag tag = cpu::load_cell(slot).tag;
  if (tag.stamp() != stamp) return false;
  for (std::uint32_t index = 1; index < tag.cells(); ++index) {
    if (cpu::load_cell(slot + index).tag.bits != tag.bits) return false;
  }
  return true;
}

}  // namespace vigil::detail
