#pragma once

#include <vigil/detail/protocol/message.hpp>
#include <vigil/detail/server/team_context.hpp>

namespace vigil::detail {

struct no_state {};

template <class Handler>
struct state_of {
  using type = no_state;
};
template <class Handler>
  requires requires { typename Handler::state; }
struct state_of<Handler> {
  using type = typename Handler::state;
};

/// How a handler serves one request type, as its call operator says.
template <class Handler, class Request>
struct overload_traits {
  using response = typename Request::response;
  using state = typename state_of<Handler>::type;

  template <class Self, scope Scope, class Out, class... Extra>
  static constexpr bool accepts =
      std::is_invocable_v<Self&, team<Scope>, const Request&, Out, Extra...>;

  template <scope Scope, class Self = const Handler, class Out = response&>
  static constexpr bool served_by = accepts<Self, Scope, Out> || accepts<Self, Scope, Out, state&>;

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

  template <class... Extra>
  using result =
      std::invoke_result<const Handler&, team<runs_on>, const Request&, response&, Extra...>;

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
                  "vigil: state lives on one SM, so a grid handler cannot take it; use a buffer");
    if constexpr (teams == 1) {
      using call = std::conditional_t<takes_state, result<state&>, result<>>;
      static_assert(std::is_void_v<typename call::type>,
                    "vigil: a handler returns void; write the response to its third parameter, and "
                    "report an error with team.fail");
    }
    return teams == 1;
  }
};

}  // namespace vigil::detail
