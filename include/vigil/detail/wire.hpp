#pragma once

#include <cstddef>
#include <cstdint>
#include <vigil/host_device.hpp>

namespace vigil::detail {

inline constexpr std::uint32_t cell_payload_bytes = 12;
inline constexpr std::uint32_t cells_per_line = 4;
inline constexpr std::size_t max_message_bytes = 16384;
inline constexpr std::size_t max_request_types = 64;

/// Laps after which a stamp repeats.
inline constexpr std::uint32_t stamp_laps = 4096;

/// Says which message a cell belongs to. Every cell of a message has the same tag.
/// Bits: 31 always set, so that zeroes never match; 30-19 lap; 18 queued; 17-12 kind; 11-0 cells.
struct wire_tag {
  std::uint32_t bits;

  static constexpr std::uint32_t one_lap = 1U << 19;
  static constexpr std::uint32_t first_stamp = stamp_laps * one_lap;
  static constexpr std::uint32_t stamp_mask = ~(one_lap - 1);
  static constexpr std::uint32_t queued_bit = 1U << 18;

  /// `kind` is the index of a request's type, or a `reply_kind`.
  static VIGIL_DETAIL_INLINE wire_tag make(std::uint32_t stamp, std::uint32_t kind,
                                           std::uint32_t cells, bool queued = false) {
    return {stamp | (queued ? queued_bit : 0) | kind << 12 | cells};
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE wire_tag with_stamp(std::uint32_t stamp) const {
    return {stamp | (bits & ~stamp_mask)};
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t stamp() const { return bits & stamp_mask; }
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t kind() const { return bits >> 12 & 63; }
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t cells() const { return bits & 4095; }
  /// Sent while others were in flight: it has no copies, and more are likely to follow.
  [[nodiscard]] VIGIL_DETAIL_INLINE bool queued() const { return (bits & queued_bit) != 0; }
};

/// The copies are like a ring of one slot, so each request is a lap of theirs.
VIGIL_DETAIL_INLINE constexpr std::uint32_t copy_stamp(std::uint64_t sequence) {
  return static_cast<std::uint32_t>(sequence) * wire_tag::one_lap | wire_tag::first_stamp;
}

/// Twice in each cycle of stamps the client wipes a slot, or the copies, before it writes there, so
/// that no cell lives to see its stamp again.
constexpr bool wipe_is_due(std::uint32_t stamp) {
  return (stamp / wire_tag::one_lap + 1) % (stamp_laps / 2) == 0;
}

/// A failure carries the handler's error code in its one cell.
enum reply_kind : std::uint8_t { reply_response, reply_failure };

/// The unit that both ends write and read whole. A message has arrived when all its tags match.
struct alignas(16) cell {
  std::uint32_t words[3];
  wire_tag tag;
};

VIGIL_DETAIL_INLINE constexpr std::uint32_t cells_for(std::size_t bytes) {
  return static_cast<std::uint32_t>((bytes + cell_payload_bytes - 1) / cell_payload_bytes);
}

VIGIL_DETAIL_INLINE constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) / step * step;
}

/// One channel's slots in mapped memory. Request `sequence` uses slot `sequence % depth`.
///
/// The client writes a request, and the server only the reply. A slot is used again once the whole
/// reply has arrived.
///
/// The first lookout watches the slots. Each other has one copy of a request's head, on the same
/// lines every time, which therefore stay in the host's cache. A copy only speeds a request up: the
/// client may leave it out, or overwrite it before it is read.
struct ring {
  cell* requests;
  cell* copies;
  cell* replies;
  std::uint32_t slot_mask;  ///< The depth, less one.
  std::uint32_t
      stamp_scale;  ///< Multiplying by it moves the lap of a sequence to its place in a tag.
  std::uint32_t lookouts;
  // Cells from one slot to the next: whole lines.
  std::uint32_t request_pitch;
  std::uint32_t head_pitch;
  std::uint32_t reply_pitch;

  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t depth() const { return slot_mask + 1; }
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t slot(std::uint64_t sequence) const {
    return static_cast<std::uint32_t>(sequence) & slot_mask;
  }
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t stamp(std::uint64_t sequence) const {
    return (static_cast<std::uint32_t>(sequence) * stamp_scale & wire_tag::stamp_mask) |
           wire_tag::first_stamp;
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE cell* request(std::uint64_t sequence) const {
    return requests + std::size_t{slot(sequence) * request_pitch};
  }
  /// Where `lookout` looks for the request, and for which stamp.
  [[nodiscard]] VIGIL_DETAIL_INLINE cell* head(std::uint64_t sequence,
                                               std::uint32_t lookout) const {
    return lookout == 0 ? request(sequence) : copies + std::size_t{(lookout - 1) * head_pitch};
  }
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t head_stamp(std::uint64_t sequence,
                                                             std::uint32_t lookout) const {
    return lookout == 0 ? stamp(sequence) : copy_stamp(sequence);
  }
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t copy_cells() const {
    return (lookouts - 1) * head_pitch;
  }
  [[nodiscard]] VIGIL_DETAIL_INLINE cell* reply(std::uint64_t sequence) const {
    return replies + std::size_t{slot(sequence) * reply_pitch};
  }

  /// The same ring, `cells` further on in memory: that of another channel.
  [[nodiscard]] VIGIL_DETAIL_INLINE ring shifted(std::size_t cells) const {
    ring moved = *this;
    moved.requests += cells;
    moved.copies += cells;
    moved.replies += cells;
    return moved;
  }
};

}  // namespace vigil::detail
