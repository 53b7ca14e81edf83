#pragma once

#include <vigil/detail/server/serve.hpp>
#include <vigil/state_requests.hpp>
#include <vigil/team.hpp>

namespace vigil {
namespace detail {

/// Fails the request, with the number of items that it needs, unless the view has as many.
template <class Team, class T>
VIGIL_HOST_DEVICE T* own_item(Team team, view<T> items) {
  std::uint32_t needed = 1;
  std::uint32_t index = 0;
  if constexpr (std::is_same_v<Team, grid>) {
    needed = team.blocks();
    index = team.block_index();
  }
  if (items.size() == needed) return &items[index];
  team.fail(static_cast<int>(needed));
  return nullptr;
}

template <class Team, class State>
VIGIL_HOST_DEVICE void reset_kept(Team threads, State& own) {
  auto* bytes = reinterpret_cast<std::byte*>(&own);
  for (std::size_t i = threads.rank(); i < sizeof own; i += threads.size()) bytes[i] = {};
  if constexpr (has_initialisers<State>) {
    threads.sync();
    if (threads.rank() == 0) initialise<State>(bytes);
  }
}

template <class Team, class State>
VIGIL_HOST_DEVICE void copy_kept(Team threads, State& target, const State& source) {
  if constexpr (alignof(State) % 4 == 0) {
    auto* to = reinterpret_cast<word*>(&target);
    const auto* from = reinterpret_cast<const word*>(&source);
    for (std::size_t i = threads.rank(); i < sizeof source / 4; i += threads.size())
      to[i] = from[i];
  } else {
    auto* to = reinterpret_cast<std::byte*>(&target);
    const auto* from = reinterpret_cast<const std::byte*>(&source);
    for (std::size_t i = threads.rank(); i < sizeof source; i += threads.size()) to[i] = from[i];
  }
}

}  // namespace detail

/// A handler that also serves `read_state`, `write_state` and `reset_state`, for its `state` or its
/// `block_state`, and `read_stream`, `write_stream` and `reset_stream` for its `stream_state`.
template <class Handler>
struct with_state_access : Handler {
  using Handler::operator();

  template <class State>
  using team_for =
      std::conditional_t<std::is_same_v<State, typename detail::state_of<Handler>::type>, block,
                         grid>;

  /// Any other team than the handler's own would slow down its requests.
  using stream_team = std::conditional_t<detail::grid_blocks_of<Handler> != 0, grid, warp>;

  VIGIL_HOST_DEVICE constexpr with_state_access()
    requires std::is_default_constructible_v<Handler>
      : Handler{} {}
  VIGIL_HOST_DEVICE explicit with_state_access(const Handler& handler) : Handler(handler) {}

  template <class State>
  VIGIL_HOST_DEVICE void operator()(team_for<State> team, const read_state<State>& request, done&,
                                    std::type_identity_t<State>& own) const {
    if (State* target = detail::own_item(team, request.into))
      detail::copy_kept(team.block(), *target, own);
  }

  template <class State>
  VIGIL_HOST_DEVICE void operator()(team_for<State> team, const write_state<State>& request, done&,
                                    std::type_identity_t<State>& own) const {
    if (const State* source = detail::own_item(team, request.from))
      detail::copy_kept(team.block(), own, *source);
  }

  template <class State>
  VIGIL_HOST_DEVICE void operator()(team_for<State> team, const reset_state<State>&, done&,
                                    std::type_identity_t<State>& own) const {
    detail::reset_kept(team.block(), own);
  }

  template <class State>
  VIGIL_HOST_DEVICE void operator()(stream_team team, const read_stream<State>& request, done&,
                                    std::type_identity_t<State>& own) const {
    if (request.into.size() != 1) return team.fail(1);
    detail::copy_kept(team, request.into[0], own);
  }

  template <class State>
  VIGIL_HOST_DEVICE void operator()(stream_team team, const write_stream<State>& request, done&,
                                    std::type_identity_t<State>& own) const {
    if (request.from.size() != 1) return team.fail(1);
    detail::copy_kept(team, own, request.from[0]);
  }

  template <class State>
  VIGIL_HOST_DEVICE void operator()(stream_team team, const reset_stream<State>&, done&,
                                    std::type_identity_t<State>& own) const {
    detail::reset_kept(team, own);
  }
};

}  // namespace vigil
