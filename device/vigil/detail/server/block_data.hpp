#pragma once

#include <vigil/detail/server/serve.hpp>
#include <vigil/detail/server/state_image.hpp>

// What each block of a wide handler keeps from request to request.
namespace vigil::detail {

template <class Traits>
struct block_data {
  state_image<typename Traits::resident> resident;
  state_image<typename Traits::block_state> state;

  [[nodiscard]] VIGIL_DETAIL_INLINE kept_by<typename Traits::handler> kept() {
    return {nullptr, resident.get(), state.get()};
  }
};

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
  if constexpr (has_resident<Handler>) handler.load(members, *kept.resident);
  members.block().sync();
}

}  // namespace vigil::detail
