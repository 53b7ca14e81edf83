#pragma once

#include <cstdint>
#include <vigil/detail/blueprint.hpp>
#include <vigil/detail/port.hpp>
#include <vigil/detail/used_bytes.hpp>

// The steps of serving one request, for both back ends: receive, run, reply.
namespace vigil::detail {

/// Copies a request to the desk, with `InFlight` reads per thread at a time. It gives up after a
/// few tries, because a lease must end even if the client never finishes writing.
template <std::uint32_t InFlight, class Team, class Desk>
VIGIL_DETAIL_INLINE bool receive(Team reader, const cell* slot, wire_tag tag, Desk& desk) {
  std::uint32_t tries_left = 8;
  for (std::uint32_t base = 0; base < tag.cells();) {
    cell arrived[InFlight];
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t k = 0; k < InFlight; ++k) {
      const std::uint32_t index = base + k * reader.size() + reader.rank();
      arrived[k] = index < tag.cells() ? port::load_cell(slot + index) : cell{{}, tag};
    }
    bool whole = true;
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t k = 0; k < InFlight; ++k) {
      const std::uint32_t index = base + k * reader.size() + reader.rank();
      if (arrived[k].tag.bits != tag.bits) whole = false;
      if (index < tag.cells()) desk.put(index, arrived[k]);
    }
    if (port::true_on_all_lanes(whole)) {
      base += InFlight * reader.size();
    } else if (--tries_left == 0) {
      return false;
    }
  }
  return true;
}

/// Runs the handler on this thread, as a member of the request's team.
template <class Request, class Handler, class Desk, class State>
VIGIL_DETAIL_INLINE void run_handler(const Handler& handler, seat me, const Request& request,
                                     Desk& desk, [[maybe_unused]] State* state) {
  using how = signature<Handler, Request>;
  me.failure = &desk.failure;
  const team<how::runs_on> members{me};
  auto& response = *reinterpret_cast<typename Request::response*>(desk.response);
  if constexpr (how::takes_state) {
    handler(members, request, response, *state);
  } else {
    handler(members, request, response);
  }
}

/// The same for the request on the desk.
template <class Request, class Handler, class Desk, class State>
VIGIL_DETAIL_INLINE void run_handler(const Handler& handler, seat me, Desk& desk, State* state) {
  run_handler(handler, me, *reinterpret_cast<const Request*>(desk.request), desk, state);
}

template <class Request, class Desk>
VIGIL_DETAIL_INLINE wire_tag reply_tag(const Desk& desk, std::uint32_t stamp) {
  const auto& response = *reinterpret_cast<const typename Request::response*>(desk.response);
  return desk.failure != 0 ? wire_tag::make(stamp, reply_failure, 1)
                           : wire_tag::make(stamp, reply_response, cells_for(used_bytes(response)));
}

/// Sends the response on the desk, and leaves the desk ready for the next request.
template <class Request, bool Release = !reply_only<Request>, class Team, class Desk>
VIGIL_DETAIL_INLINE void send_reply(Team writer, cell* slot, std::uint32_t stamp, Desk& desk) {
  using response = typename Request::response;
  constexpr std::uint32_t in_flight = cells_of<response> > max_head_cells ? 4 : 1;

  writer.sync();
  const wire_tag tag = reply_tag<Request>(desk, stamp);
  for (std::uint32_t base = 0;; base += in_flight * writer.size()) {
    // Read without a branch, so that the reads and the tag's overlap.
    cell leaving[in_flight];
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t k = 0; k < in_flight; ++k) {
      const std::uint32_t index = base + k * writer.size() + writer.rank();
      leaving[k] = desk.reply_cell(index < cells_of<response> ? index : 0);
      leaving[k].tag = tag;
    }
    if (Release && base == 0 && writer.rank() < tag.cells()) {
      port::release_to_host();  // What the handler wrote, to the acquire in client::read_reply.
    }
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t k = 0; k < in_flight; ++k) {
      const std::uint32_t index = base + k * writer.size() + writer.rank();
      port::store_cell_if(index < tag.cells(), slot + index, leaving[k]);
    }
    const std::uint32_t sent = base + in_flight * writer.size();
    if (sent >= cells_of<response> || sent >= tag.cells()) break;
  }
  writer.sync();
  desk.wipe(writer.rank(), writer.size(), sizeof(response));
}

}  // namespace vigil::detail
