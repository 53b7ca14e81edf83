#pragma once

#include <vigil/detail/protocol/used_bytes.hpp>
#include <vigil/detail/server/handler_traits.hpp>

// The steps of serving one request, for both back ends: receive, run, reply. `Arch` has the
// back end's accesses, and `Threads` the rank, size and sync of the threads that share a step.
namespace vigil::detail {

/// Copies a request to the scratch, with `InFlight` reads per thread at a time. It gives up after a
/// few tries, because a lease must end even if the client never finishes writing.
template <class Arch, class Threads, std::uint32_t InFlight, class Scratch>
VIGIL_DETAIL_INLINE bool receive(const cell* slot, wire_tag tag, Scratch& scratch) {
  std::uint32_t tries_left = 8;
  for (std::uint32_t base = 0; base < tag.cells();) {
    cell arrived[InFlight];
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t k = 0; k < InFlight; ++k) {
      const std::uint32_t index = base + k * Threads::size() + Threads::rank();
      arrived[k] = index < tag.cells() ? Arch::load_cell(slot + index) : cell{{}, tag};
    }
    bool whole = true;
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t k = 0; k < InFlight; ++k) {
      const std::uint32_t index = base + k * Threads::size() + Threads::rank();
      if (arrived[k].tag.bits != tag.bits) whole = false;
      if (index < tag.cells()) scratch.put(index, arrived[k]);
    }
    if (Arch::true_on_all_lanes(whole)) {
      base += InFlight * Threads::size();
    } else if (--tries_left == 0) {
      return false;
    }
  }
  return true;
}

/// Runs the handler on this thread, as a member of the request's team.
template <class Request, class Handler, class Scratch, class State>
VIGIL_DETAIL_INLINE void run_handler(const Handler& handler, team_context me,
                                     const Request& request, Scratch& scratch,
                                     [[maybe_unused]] State* state) {
  using how = overload_traits<Handler, Request>;
  me.failure = &scratch.failure;
  const team<how::runs_on> members{me};
  auto& response = *reinterpret_cast<typename Request::response*>(scratch.response);
  if constexpr (how::takes_state) {
    handler(members, request, response, *state);
  } else {
    handler(members, request, response);
  }
}

/// The same for the request on the scratch.
template <class Request, class Handler, class Scratch, class State>
VIGIL_DETAIL_INLINE void run_handler(const Handler& handler, team_context me, Scratch& scratch,
                                     State* state) {
  run_handler(handler, me, *reinterpret_cast<const Request*>(scratch.request), scratch, state);
}

template <class Request, class Scratch>
VIGIL_DETAIL_INLINE wire_tag reply_tag(const Scratch& scratch, std::uint32_t stamp) {
  const auto& response = *reinterpret_cast<const typename Request::response*>(scratch.response);
  return scratch.failure != 0
             ? wire_tag::make(stamp, reply_failure, 1)
             : wire_tag::make(stamp, reply_response, cells_for(used_bytes(response)));
}

/// Sends the response on the scratch, and leaves the scratch ready for the next request.
template <class Arch, class Threads, class Request, bool Release = !reply_only<Request>,
          class Scratch>
VIGIL_DETAIL_INLINE void send_reply(cell* slot, std::uint32_t stamp, Scratch& scratch) {
  using response = typename Request::response;
  constexpr std::uint32_t in_flight = cells_of<response> > max_head_cells ? 4 : 1;

  Threads::sync();
  const wire_tag tag = reply_tag<Request>(scratch, stamp);
  for (std::uint32_t base = 0;; base += in_flight * Threads::size()) {
    // Read without a branch, so that the reads and the tag's overlap.
    cell leaving[in_flight];
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t k = 0; k < in_flight; ++k) {
      const std::uint32_t index = base + k * Threads::size() + Threads::rank();
      leaving[k] = scratch.reply_cell(index < cells_of<response> ? index : 0);
      leaving[k].tag = tag;
    }
    if (Release && base == 0 && Threads::rank() < tag.cells()) {
      Arch::release_to_host(slot);  // What the handler wrote, to the acquire in read_reply.
    }
    VIGIL_DETAIL_UNROLL
    for (std::uint32_t k = 0; k < in_flight; ++k) {
      const std::uint32_t index = base + k * Threads::size() + Threads::rank();
      Arch::store_cell_if(index < tag.cells(), slot + index, leaving[k]);
    }
    const std::uint32_t sent = base + in_flight * Threads::size();
    if (sent >= cells_of<response> || sent >= tag.cells()) break;
  }
  Threads::sync();
  scratch.wipe(Threads::rank(), Threads::size(), sizeof(response));
}

}  // namespace vigil::detail
