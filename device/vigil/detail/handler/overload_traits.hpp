#pragma once

#include <vigil/detail/handler/handler_members.hpp>
#include <vigil/detail/protocol/message.hpp>
#include <vigil/request.hpp>

namespace vigil::detail {

/// Which of a block's data an overload takes after the response.
template <class... Parts>
struct parts {
  /// A generic parameter is never tried with a part that the handler lacks.
  template <class Self, class Request, class Out>
  static consteval bool fit() {
    if constexpr (((std::is_same_v<const Parts, const no_resident> ||
                    std::is_same_v<const Parts, const no_block_state> ||
                    std::is_same_v<const Parts, const no_registers>) ||
                   ...)) {
      return false;
    } else {
      return std::is_invocable_v<Self&, team<scope::grid>, const Request&, Out, Parts&...>;
    }
  }
};

/// How a handler serves one request type, as its call operator says.
template <class Handler, class Request>
struct overload_traits {
  using response = typename Request::response;
  using state = typename state_of<Handler>::type;
  using resident = typename resident_of<Handler>::type;
  using block_state = typename block_state_of<Handler>::type;
  using registers = typename registers_of<Handler>::type;

  template <class Self, scope Scope, class Out, class... Extra>
  static constexpr bool accepts =
      std::is_invocable_v<Self&, team<Scope>, const Request&, Out, Extra...>;

  enum class form : std::uint8_t {
    all,
    resident_and_state,
    resident_and_registers,
    resident,
    block_state,
    none
  };

  template <class Self, class Out, class Resident = resident, class Registers = registers>
  static consteval form form_taking() {
    if (parts<Resident, block_state, Registers>::template fit<Self, Request, Out>())
      return form::all;
    if (parts<Resident, block_state>::template fit<Self, Request, Out>())
      return form::resident_and_state;
    if (parts<Resident, Registers>::template fit<Self, Request, Out>())
      return form::resident_and_registers;
    if (parts<Resident>::template fit<Self, Request, Out>()) return form::resident;
    return parts<block_state>::template fit<Self, Request, Out>() ? form::block_state : form::none;
  }

  template <scope Scope, class Self = const Handler, class Out = response&>
  static constexpr bool served_by =
      accepts<Self, Scope, Out> || accepts<Self, Scope, Out, state&> ||
      (Scope == scope::grid && form_taking<Self, Out>() != form::none);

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
  static constexpr form takes = form_taking<const Handler, response&>();
  /// Or the registers.
  static constexpr bool changes_resident =
      takes != form_taking<const Handler, response&, const resident, const registers>();

  template <class Team, class... Parts>
  static VIGIL_DETAIL_INLINE void invoke(const Handler& handler, Team members,
                                         const Request& request, response& out, Parts&... kept) {
    static_assert(std::is_void_v<decltype(handler(members, request, out, kept...))>,
                  "vigil: a handler returns void; write the response to its third parameter, and "
                  "report an error with team.fail");
    handler(members, request, out, kept...);
  }

  template <class Team>
  static VIGIL_DETAIL_INLINE void call(const Handler& handler, Team members, const Request& request,
                                       response& out, [[maybe_unused]] kept_by<Handler> kept) {
    if constexpr (takes_state) {
      invoke(handler, members, request, out, *kept.state);
    } else if constexpr (takes == form::all) {
      invoke(handler, members, request, out, *kept.resident, *kept.block_state, *kept.registers);
    } else if constexpr (takes == form::resident_and_state) {
      invoke(handler, members, request, out, *kept.resident, *kept.block_state);
    } else if constexpr (takes == form::resident_and_registers) {
      invoke(handler, members, request, out, *kept.resident, *kept.registers);
    } else if constexpr (takes == form::resident) {
      invoke(handler, members, request, out, *kept.resident);
    } else if constexpr (takes == form::block_state) {
      invoke(handler, members, request, out, *kept.block_state);
    } else {
      invoke(handler, members, request, out);
    }
  }

  static consteval bool check() {
    constexpr bool mutates = teams == 0 && teams_taking<Handler, response&> > 0;
    static_assert(!mutates,
                  "vigil: a handler's operator() must be const; keep what changes in "
                  "Handler::state or in a buffer");
    static_assert(mutates || teams > 0,
                  "vigil: the handler has no `void operator()(Team, const Request&, "
                  "Request::response&) const` for this request type, where Team is vigil::solo, "
                  "warp, block or grid; a grid's resident, block_state and registers follow in "
                  "that order");
    static_assert(teams <= 1,
                  "vigil: name exactly one team for each request type: vigil::solo, warp, block "
                  "or grid, not auto");
    static_assert(teams_taking<const Handler, const response&> == 0,
                  "vigil: take the response as Request::response&, or what is written is lost");
    static_assert(runs_on != scope::grid || !takes_state,
                  "vigil: state lives on one SM, so a grid handler cannot take it; use block_state "
                  "or a buffer");
    static_assert(
        teams != 1 || !first_block_replies<Request> ||
            (runs_on == scope::grid && reply_only<Request>),
        "vigil: first_block_replies is for a reply_only request that runs on a vigil::grid");
    return teams == 1;
  }
};

}  // namespace vigil::detail
