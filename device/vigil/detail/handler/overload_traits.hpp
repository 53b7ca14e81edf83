#pragma once

#include <vigil/detail/handler/handler_members.hpp>
#include <vigil/detail/protocol/message.hpp>
#include <vigil/request.hpp>

namespace vigil::detail {

inline constexpr std::uint32_t no_overload = ~0U;

/// Which of the parts in `Offered` a call operator takes after `Arguments`, as a bit for each. The
/// parts in `Constant` are offered as const.
template <class Self, std::uint32_t Offered, std::uint32_t Constant, std::uint32_t Part,
          class... Arguments>
consteval std::uint32_t parts_taken() {
  if constexpr (Offered >> Part == 0) {
    return std::is_invocable_v<Self&, Arguments...> ? 0 : no_overload;
  } else if constexpr ((Offered >> Part & 1) == 0) {
    return parts_taken<Self, Offered, Constant, Part + 1, Arguments...>();
  } else {
    using data = std::remove_reference_t<
        decltype(kept_by<std::remove_const_t<Self>>{}.template get<Part>())>;
    using offer = std::conditional_t<(Constant >> Part & 1) != 0, const data&, data&>;
    constexpr std::uint32_t later =
        parts_taken<Self, Offered, Constant, Part + 1, Arguments..., offer>();
    if constexpr (later != no_overload) {
      return later | 1U << Part;
    } else {
      return parts_taken<Self, Offered, Constant, Part + 1, Arguments...>();
    }
  }
}

/// How a handler serves one request type, as its call operator says.
template <class Handler, class Request>
struct overload_traits {
  using response = typename Request::response;
  using batch_type =
      batch<Request, std::conditional_t<names_stream<Request> && has_stream_state<Handler>,
                                        typename stream_state_of<Handler>::type, void>>;

  static constexpr std::uint32_t weights = 1U << resident_part | 1U << registers_part;
  template <scope Scope>
  static constexpr std::uint32_t offered =
      kept_by<Handler>::declared &
      (Scope == scope::grid ? ~0U : 1U << state_part | 1U << stream_part);

  template <scope Scope, class Self = const Handler, class Out = response&,
            std::uint32_t Constant = 0>
  static constexpr std::uint32_t taken_with_request =
      parts_taken<Self, offered<Scope>, Constant, 0, team<Scope>, const Request&, Out>();

  /// A generic overload is not tried with a batch unless that is `Expected`.
  template <std::uint32_t Constant = 0, class Batch = batch_type,
            bool Expected = max_batch_of<Handler> != 0>
  static consteval std::uint32_t taken_with_batch() {
    if constexpr (!Expected) {
      return no_overload;
    } else {
      return parts_taken<const Handler, offered<scope::grid> & ~(1U << stream_part), Constant, 0,
                         team<scope::grid>, Batch>();
    }
  }
  static constexpr bool takes_batch = taken_with_batch() != no_overload;

  template <scope Scope, class Self = const Handler, class Out = response&>
  static constexpr bool served_by = taken_with_request<Scope, Self, Out> != no_overload;

  template <class Self, class Out>
  static constexpr int teams_taking =
      served_by<scope::solo, Self, Out> + served_by<scope::warp, Self, Out> +
      served_by<scope::block, Self, Out> + served_by<scope::grid, Self, Out>;

  static constexpr int teams = takes_batch ? 1 : teams_taking<const Handler, response&>;

  static constexpr scope runs_on = [] {
    if (takes_batch || served_by<scope::grid>) return scope::grid;
    if (served_by<scope::block>) return scope::block;
    return served_by<scope::warp> ? scope::warp : scope::solo;
  }();

  template <std::uint32_t Constant>
  static constexpr std::uint32_t taken_if_const =
      takes_batch ? taken_with_batch<Constant>()
                  : taken_with_request<runs_on, const Handler, response&, Constant>;
  static constexpr std::uint32_t taken = teams == 0 ? 0 : taken_if_const<0>;
  template <data_part Part>
  static constexpr bool takes = (taken >> Part & 1) != 0;
  /// Whether it may change `resident` or `registers`.
  static constexpr bool changes_resident =
      (taken & weights) != 0 && taken != taken_if_const<weights>;

  /// Calls the overload with the arguments, and then the parts of `kept` that it takes.
  template <std::uint32_t Part = 0, class... Arguments>
  static VIGIL_DETAIL_INLINE void call(const Handler& handler,
                                       [[maybe_unused]] kept_by<Handler> kept,
                                       Arguments&&... arguments) {
    if constexpr (taken >> Part == 0) {
      static_assert(std::is_void_v<decltype(handler(static_cast<Arguments&&>(arguments)...))>,
                    "vigil: a handler returns void; write the response to its third parameter, and "
                    "report an error with team.fail");
      handler(static_cast<Arguments&&>(arguments)...);
    } else if constexpr ((taken >> Part & 1) != 0) {
      call<Part + 1>(handler, kept, static_cast<Arguments&&>(arguments)...,
                     kept.template get<Part>());
    } else {
      call<Part + 1>(handler, kept, static_cast<Arguments&&>(arguments)...);
    }
  }

  static consteval bool check() {
    constexpr bool mutates = teams == 0 && teams_taking<Handler, response&> > 0;
    static_assert(!mutates,
                  "vigil: a handler's operator() must be const; keep what changes in "
                  "Handler::state or in a buffer");
    constexpr bool lacks_max_batch = taken_with_batch<0, batch_type, teams == 0>() != no_overload;
    static_assert(!lacks_max_batch,
                  "vigil: a handler that takes a vigil::batch declares `static constexpr unsigned "
                  "max_batch`");
    constexpr bool lacks_stream_id =
        !lacks_max_batch &&
        taken_with_batch<0, batch<Request, typename stream_state_of<Handler>::type>,
                         teams == 0>() != no_overload;
    static_assert(mutates || lacks_max_batch || lacks_stream_id || teams > 0,
                  "vigil: the handler has no `void operator()(Team, const Request&, "
                  "Request::response&) const` for this request type, where Team is vigil::solo, "
                  "warp, block or grid; a grid's resident, block_state, registers, workspace and "
                  "stream_state follow in that order, and a vigil::batch needs a vigil::grid");
    static_assert(teams <= 1,
                  "vigil: name exactly one team for each request type: vigil::solo, warp, block "
                  "or grid, not auto");
    static_assert(teams_taking<const Handler, const response&> == 0,
                  "vigil: take the response as Request::response&, or what is written is lost");
    static_assert(runs_on != scope::grid || !takes<state_part>,
                  "vigil: state lives on one SM, so a grid handler cannot take it; use block_state "
                  "or a buffer");
    static_assert(
        teams != 1 || !first_block_replies<Request> ||
            (runs_on == scope::grid && reply_only<Request>),
        "vigil: first_block_replies is for a reply_only request that runs on a vigil::grid");
    static_assert(
        !lacks_stream_id && (!takes<stream_part> || names_stream<Request>),
        "vigil: to get a stream_state, make a vigil::stream_id the request's first member");
    static_assert(!takes_batch || !changes_resident,
                  "vigil: take resident and registers as const with a batch, and change them in a "
                  "request of their own");
    return teams == 1;
  }
};

}  // namespace vigil::detail
