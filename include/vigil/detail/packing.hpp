#pragma once

#include <emmintrin.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <vigil/detail/cpu_port.hpp>
#include <vigil/detail/used_bytes.hpp>
#include <vigil/detail/wire.hpp>

// Between a message's bytes and its cells, a line at a time and in registers. A load that spans two
// earlier stores waits for every store before them, and those to the wire miss the cache.
namespace vigil::detail {

inline constexpr std::size_t line_payload_bytes = std::size_t{cells_per_line} * cell_payload_bytes;

/// Four cells.
struct line {
  __m128i a, b, c, d;
};

/// Up to 16 bytes, of which `available` may be read.
inline __m128i load_part(const std::byte* bytes, std::size_t offset, std::size_t available) {
  if (offset + sizeof(__m128i) <= available) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + offset));
  }
  std::uint64_t low = 0;
  std::uint64_t high = 0;
  for (std::size_t i = offset; i < available; ++i) {
    (i - offset < 8 ? low : high) |= std::to_integer<std::uint64_t>(bytes[i])
                                     << ((i - offset) % 8 * 8);
  }
  return _mm_set_epi64x(static_cast<long long>(high), static_cast<long long>(low));
}

inline void store_part(std::byte* bytes, std::size_t offset, std::size_t room, __m128i value) {
  if (offset + sizeof value <= room) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(bytes + offset), value);
  } else if (offset < room) {
    std::memcpy(bytes + offset, &value, room - offset);
  }
}

inline __m128i tag_vector(wire_tag tag) { return _mm_cvtsi32_si128(static_cast<int>(tag.bits)); }

/// Words `A` and `B` of `low`, then words `C` and `D` of `high`.
template <int A, int B, int C, int D>
__m128i pick(__m128i low, __m128i high) {
  return _mm_castps_si128(
      _mm_shuffle_ps(_mm_castsi128_ps(low), _mm_castsi128_ps(high), _MM_SHUFFLE(D, C, B, A)));
}

/// The next line of a message that has `available` bytes left.
inline line pack_line(const std::byte* bytes, std::size_t available, wire_tag tag) {
  const __m128i x = load_part(bytes, 0, available);
  const __m128i y = load_part(bytes, 16, available);
  const __m128i z = load_part(bytes, 32, available);
  const __m128i t = tag_vector(tag);
  return {pick<0, 1, 0, 2>(x, pick<2, 2, 0, 0>(x, t)),
          pick<0, 2, 0, 2>(pick<3, 3, 0, 0>(x, y), pick<1, 1, 0, 0>(y, t)),
          pick<2, 3, 0, 2>(y, pick<0, 0, 0, 0>(z, t)), pick<1, 2, 0, 2>(z, pick<3, 3, 0, 0>(z, t))};
}

/// The same, a word at a time, for a small message whose fields have only just been written.
inline line pack_fresh_line(const std::byte* bytes, std::size_t available, wire_tag tag) {
  const auto four_bytes = [&](std::size_t offset) {
    return offset + 4 <= available ? cpu::load_four_bytes(bytes + offset)
                                   : load_part(bytes, offset, available);
  };
  const auto tagged = [&](std::size_t offset) {
    return _mm_unpacklo_epi64(_mm_unpacklo_epi32(four_bytes(offset), four_bytes(offset + 4)),
                              _mm_unpacklo_epi32(four_bytes(offset + 8), tag_vector(tag)));
  };
  return {tagged(0), tagged(12), tagged(24), tagged(36)};
}

inline void store_line(cell* target, line cells) {
  cpu::store_vector(target, cells.a);
  cpu::store_vector(target + 1, cells.b);
  cpu::store_vector(target + 2, cells.c);
  cpu::store_vector(target + 3, cells.d);
}

/// Calls `write(index of the first cell, line)` for the lines that hold the first `size` bytes.
template <class Request, class Write>
[[gnu::always_inline]] inline void pack(const Request& request, std::size_t size, wire_tag tag,
                                        Write write) {
  const auto* bytes = reinterpret_cast<const std::byte*>(std::addressof(request));
  const auto next_line = [&](std::size_t offset, std::size_t available) {
    write(offset / cell_payload_bytes, sizeof(Request) <= 2 * line_payload_bytes
                                           ? pack_fresh_line(bytes + offset, available, tag)
                                           : pack_line(bytes + offset, available, tag));
  };
  constexpr std::size_t rest = sizeof(Request) % line_payload_bytes;
  constexpr std::size_t whole = sizeof(Request) - rest;
  for (std::size_t offset = 0; offset < std::min(size, whole); offset += line_payload_bytes) {
    next_line(offset, line_payload_bytes);
  }
  if (rest != 0 && size > whole) next_line(whole, rest);
}

template <class Request>
[[gnu::always_inline]] inline void write_request(cell* slot, const Request& request, wire_tag tag) {
  pack(request, used_bytes(request), tag,
       [slot](std::size_t index, line packed) { store_line(slot + index, packed); });
}

/// Writes the copies, and then the slot: stores leave in order, and it may have left the cache. The
/// rest of a long request is written while its head crosses the bus.
template <class Request>
void write_request_and_copies(const ring& wire, std::uint64_t sequence, const Request& request,
                              wire_tag tag) {
  cell* const slot = wire.request(sequence);
  cell* const copies = wire.copies;
  const std::size_t copy_cells = wire.copy_cells();
  const std::size_t pitch = wire.head_pitch;

  // The lookouts' reads have taken these lines, and misses overlap better as prefetches.
  for (std::size_t copy = 0; copy < copy_cells; copy += pitch) {
    cpu::prefetch_to_write(copies + copy);
  }
  cpu::prefetch_to_write(slot);

  pack(request, std::min(used_bytes(request), pitch * cell_payload_bytes),
       tag.with_stamp(copy_stamp(sequence)), [&](std::size_t index, line packed) {
         for (; index < copy_cells; index += pitch) store_line(copies + index, packed);
       });
  write_request(slot, request, tag);

  for (std::size_t copy = 0; copy < copy_cells; copy += pitch) cpu::demote_line(copies + copy);
  for (std::uint32_t index = 0; index < tag.cells(); index += cells_per_line) {
    cpu::demote_line(slot + index);
  }
}

inline wire_tag tag_of(__m128i value) {
  return {static_cast<std::uint32_t>(_mm_cvtsi128_si32(_mm_shuffle_epi32(value, 3)))};
}

/// Copies out a line if its first `cells` cells have the tag. `room` bytes may be written.
inline bool unpack_line(const cell* source, wire_tag tag, std::uint32_t cells, std::byte* bytes,
                        std::size_t room) {
  const __m128i a = cpu::load_vector(source);
  const __m128i b = cells > 1 ? cpu::load_vector(source + 1) : a;
  const __m128i c = cells > 2 ? cpu::load_vector(source + 2) : a;
  const __m128i d = cells > 3 ? cpu::load_vector(source + 3) : a;
  const __m128i ab = pick<2, 3, 0, 3>(a, b);
  const __m128i cd = pick<2, 3, 0, 3>(c, d);
  const __m128i expected = _mm_set1_epi32(static_cast<int>(tag.bits));
  if (_mm_movemask_epi8(_mm_cmpeq_epi32(pick<1, 3, 1, 3>(ab, cd), expected)) != 0xffff)
    return false;

  store_part(bytes, 0, room, pick<0, 1, 0, 2>(a, ab));
  store_part(bytes, 16, room, pick<1, 2, 0, 1>(b, c));
  store_part(bytes, 32, room, pick<0, 2, 1, 2>(cd, d));
  return true;
}

/// Copies out the lines that have arrived, from cell `next` on. Returns whether that was all.
template <std::size_t Capacity>
bool unpack(const cell* slot, wire_tag tag, std::uint32_t& next, std::byte* message) {
  constexpr std::uint32_t whole_cells = Capacity / line_payload_bytes * cells_per_line;
  for (const std::uint32_t end = std::min(whole_cells, tag.cells()); next < end;
       next += cells_per_line) {
    std::byte* bytes = message + std::size_t{next} * cell_payload_bytes;
    if (!unpack_line(slot + next, tag, tag.cells() - next, bytes, line_payload_bytes)) return false;
  }
  constexpr std::size_t rest = Capacity % line_payload_bytes;
  return rest == 0 || tag.cells() <= whole_cells ||
         unpack_line(slot + whole_cells, tag, tag.cells() - whole_cells,
                     message + (Capacity - rest), rest);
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
