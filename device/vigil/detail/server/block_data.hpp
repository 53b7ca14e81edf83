#pragma once

#include <vigil/detail/server/chunked.hpp>
#include <vigil/detail/server/serve.hpp>

// What each block of a wide handler keeps from request to request.
namespace vigil::detail {

template <class Traits>
struct block_data {
  chunked<typename Traits::resident> resident;
  chunked<typename Traits::block_state> state;

  [[nodiscard]] VIGIL_DETAIL_INLINE kept_by<typename Traits::handler> kept(
      typename Traits::registers* own) {
    return {nullptr, resident.get(), state.get(), own};
  }
};

/// Adds a block's workspace, if an overload takes it.
template <class Handler, class Workspace>
VIGIL_DETAIL_INLINE kept_by<Handler> with_workspace(kept_by<Handler> kept,
                                                    [[maybe_unused]] chunked<Workspace>& room) {
  if constexpr (!std::is_same_v<Workspace, no_workspace>) kept.workspace = room.get();
  return kept;
}

/// What a block's threads may keep in their registers, of an SM's 256 KiB.
inline constexpr std::size_t max_register_bytes = std::size_t{192} * 1024;

/// In device memory, the blocks' `block_data` is followed by this much for each one's registers.
/// Their size on a GPU is not known to the host's compiler.
template <class Traits>
inline constexpr std::size_t saved_register_bytes =
    has_registers<typename Traits::handler>
        ? round_up(greatest(max_register_bytes, sizeof(typename Traits::registers)), 256)
        : 0;

template <class Traits>
VIGIL_DETAIL_INLINE constexpr std::size_t saved_registers_offset(std::uint32_t block) {
  return round_up(grid_blocks_of<typename Traits::handler> * sizeof(block_data<Traits>), 256) +
         block * saved_register_bytes<Traits>;
}

template <class Traits>
VIGIL_DETAIL_INLINE std::byte* saved_registers_of(void* memory, std::uint32_t block) {
  return static_cast<std::byte*>(memory) + saved_registers_offset<Traits>(block);
}

/// For every thread of the grid, after each of its replies.
template <class Handler>
VIGIL_DETAIL_INLINE void prepare_block([[maybe_unused]] const Handler& handler, team_context me,
                                       [[maybe_unused]] kept_by<Handler> kept) {
  if constexpr (has_prepare<Handler>) {
    std::uint64_t ignored = 0;
    me.failure = &ignored;
    const grid_of<Handler> members{me};
    static_assert(has_resident<Handler> ? requires { handler.prepare(members, std::as_const(*kept.resident), *kept.block_state); } : requires { handler.prepare(members, *kept.block_state); },
                  "vigil: declare `void prepare(vigil::grid, const resident&, block_state&) const`, without `resident` if the handler has none");
    if constexpr (has_resident<Handler>) {
      handler.prepare(members, std::as_const(*kept.resident), *kept.block_state);
    } else {
      handler.prepare(members, *kept.block_state);
    }
    members.block().sync();
  }
}

/// For every thread of the grid, once, on memory that is zero.
template <class Handler>
VIGIL_DETAIL_INLINE void load_block([[maybe_unused]] const Handler& handler, team_context me,
                                    kept_by<Handler> kept) {
  std::uint64_t ignored = 0;
  me.failure = &ignored;
  const grid_of<Handler> members{me};
  if (members.block().rank() == 0) {
    initialise<typename resident_of<Handler>::type>(reinterpret_cast<std::byte*>(kept.resident));
    initialise<typename block_state_of<Handler>::type>(
        reinterpret_cast<std::byte*>(kept.block_state));
  }
  members.block().sync();
  if constexpr (has_registers<Handler>) {
    *kept.registers = {};
    handler.load(members, *kept.resident, *kept.registers);
  } else if constexpr (has_resident<Handler>) {
    handler.load(members, *kept.resident);
  }
  members.block().sync();
}

}  // namespace vigil::detail
