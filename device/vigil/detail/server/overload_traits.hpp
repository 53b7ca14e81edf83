#pragma once

#include <vigil/detail/protocol/message.hpp>
#include <vigil/detail/server/handler_members.hpp>

namespace vigil::detail {

template <class T>
concept declared =
    !std::is_same_v<const T, const no_resident> && !std::is_same_v<const T, const no_block_state>;

/// A generic parameter is never tried with a part that the handler lacks.
template <class Self, class Request, class Out, class... Parts>
concept takes_block_data =
    (declared<Parts> && ...) &&
    std::is_invocable_v<Self&, team<scope::grid>, const Request&, Out, Parts&...>;

/// How a handler serves one request type, as its call operator says.
template <class Handler, class Request>
struct overload_traits {
  using response = typename Request::response;
  using state = typename state_of<Handler>::type;
  using resident = typename resident_of<Handler>::type;
  using block_state = typename block_state_of<Handler>::type;

  template <class Self, scope Scope, class Out, class... Extra>
  static constexpr bool accepts =
      std::is_invocable_v<Self&, team<Scope>, const Request&, Out, Extra...>;

  /// Whether it takes a block's data: both parts, or one.
  template <class Self, class Out, class Resident>
  static constexpr bool accepts_both = takes_block_data<Self, Request, Out, Resident, block_state>;
  template <class Self, class Out, class Resident>
  static constexpr bool accepts_resident = takes_block_data<Self, Request, Out, Resident>;
  template <class Self, class Out>
  static constexpr bool accepts_block_state = takes_block_data<Self, Request, Out, block_state>;

  template <scope Scope, class Self = const Handler, class Out = response&>
  static constexpr bool served_by =
      accepts<Self, Scope, Out> || accepts<Self, Scope, Out, state&> ||
      (Scope == scope::grid &&
       (accepts_both<Self, Out, resident> || accepts_resident<Self, Out, resident> ||
        accepts_block_state<Self, Out>));

  template <class Self, class Out>
  static constexpr int teams_taking =
      served_by<scope::solo, Self, Out> + served_by<scope::warp, Self, Out> +
      served_by<scope::block, Self, Out> + served_by<scope::grid, Self, Out>;

  static constexpr int teams = teams_taking<const Handler, response&>;

  static constexpr scope runs_on = [] {
    if (served_by<scope::grid>) return scope::grid;
    if (served_by<scope::block>) return scope::block;
    return served_by<scope::warp> ? scope::warp : scope::solo;
  }();
  static constexpr bool takes_state = accepts<const Handler, runs_on, response&, state&>;
  static constexpr bool takes_both = accepts_both<const Handler, response&, resident>;
  static constexpr bool takes_resident = accepts_resident<const Handler, response&, resident>;
  static constexpr bool takes_block_state = accepts_block_state<const Handler, response&>;
  static constexpr bool changes_resident =
      takes_both ? !accepts_both<const Handler, response&, const resident>
                 : takes_resident && !accepts_resident<const Handler, response&, const resident>;

  template <class Team>
  static VIGIL_DETAIL_INLINE void call(const Handler& handler, Team members, const Request& request,
                                       response& out, [[maybe_unused]] kept_by<Handler> kept) {
    if constexpr (takes_state) {
      handler(members, request, out, *kept.state);
    } else if constexpr (takes_both) {
      handler(members, request, out, *kept.resident, *kept.block_state);
    } else if constexpr (takes_resident) {
      handler(members, request, out, *kept.resident);
    } else if constexpr (takes_block_state) {
      handler(members, request, out, *kept.block_state);
    } else {
      handler(members, request, out);
    }
  }

  template <class... Extra>
  using result_with =
      std::invoke_result<const Handler&, team<runs_on>, const Request&, response&, Extra&...>;

  using one_part = std::conditional_t<takes_state, state,
                                      std::conditional_t<takes_resident, resident, block_state>>;
  using result =
      std::conditional_t<takes_both, result_with<resident, block_state>,
                         std::conditional_t<takes_state || takes_resident || takes_block_state,
                                            result_with<one_part>, result_with<>>>;

  static consteval bool check() {
    constexpr bool mutates = teams == 0 && teams_taking<Handler, response&> > 0;
    static_assert(!mutates,
                  "vigil: a handler's operator() must be const; keep what changes in "
                  "Handler::state or in a buffer");
    static_assert(mutates || teams > 0,
                  "vigil: the handler has no `void operator()(Team, const Request&, "
                  "Request::response&) const` for this request type, where Team is vigil::solo, "
                  "warp, block or grid");
    static_assert(teams <= 1,
                  "vigil: name exactly one team for each request type: vigil::solo, warp, block "
                  "or grid, not auto");
    static_assert(teams_taking<const Handler, const response&> == 0,
                  "vigil: take the response as Request::response&, or what is written is lost");
    static_assert(runs_on != scope::grid || !takes_state,
                  "vigil: state lives on one SM, so a grid handler cannot take it; use block_state "
                  "or a buffer");
    if constexpr (teams == 1) {
      static_assert(std::is_void_v<typename result::type>,
                    "vigil: a handler returns void; write the response to its third parameter, and "
                    "report an error with team.fail");
    }
    return teams == 1;
  }
};

}  // namespace vigil::detail
