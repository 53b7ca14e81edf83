#pragma once

#include <iterator>
#include <memory>
#include <utility>
#include <vigil/detail/client/client.hpp>
#include <vigil/detail/protocol/message.hpp>
#include <vigil/result.hpp>

namespace vigil::detail {

/// Turns requests and results into the bytes that a `client` works in.
struct typed {
  template <class Request>
  static request_bytes<sizeof(Request), has_fixed_size<Request>> bytes_of(const Request& request) {
    const auto* first = reinterpret_cast<const std::byte*>(std::addressof(request));
    return {std::span<const std::byte, sizeof(Request)>{first, sizeof(Request)},
            used_bytes(request)};
  }

  template <class T>
  static response_bytes<sizeof(T), has_fixed_size<T>> room_in(result<T>& out) {
    return {out.storage_};
  }

  template <class T>
  static outcome& outcome_of(result<T>& out) {
    return out.outcome_;
  }

  template <class Request>
  static void call(client& end, std::uint32_t kind, const Request& request, waiter& wait,
                   result<typename Request::response>& out) {
    out.outcome_ = end.call(kind, bytes_of(request), room_in(out), wait);
  }

  /// A step of `client::poll`.
  template <class Request, class Take, class Visitor>
  static bool complete(Take& take, Visitor& visitor) {
    completion<Request> finished;
    if (!take(room_in(finished), finished.outcome_, finished.tag_)) return false;
    visitor(std::as_const(finished));
    return true;
  }

  template <class... Requests, class Range, class Visitor>
  static status call_all(client& end, Range& requests, Visitor& visitor,
                         std::chrono::nanoseconds timeout) {
    using Request = std::remove_cvref_t<decltype(*std::begin(requests))>;
    static_assert(check_served<Request, Requests...>());
    static_assert(std::is_invocable_v<Visitor&, const completion<Request>&>,
                  "vigil: the visitor must accept const vigil::completion<Request>&");
    if (end.awaited() != 0) return status::full;
    // After a timeout or an exception, late replies are discarded, as those of a `call` are.
    const auto abandon = [](client* left) { left->abandon(); };
    const std::unique_ptr<client, decltype(abandon)> at_exit{&end, abandon};

    status worst = status::ok;
    auto visit = [&](const completion<Request>& finished) {
      if (!finished) [[unlikely]] {
        worst = finished.status();  // After a stop or a fault, none fails.
      }
      visitor(finished);
    };
    const auto visit_ready = [&] {
      return end.poll([&](auto, auto& take) { return complete<Request>(take, visit); },
                      [] { return true; }) > 0;
    };

    status sent = status::ok;
    std::uint64_t index = 0;
    for (const Request& request : requests) {
      const auto settled = [&] {
        sent = end.submit(kind_of<Request, Requests...>, bytes_of(request), index);
        return sent != status::full;
      };
      if (!settled() && !end.wait_for(timeout).until([&] { return visit_ready(), settled(); })) {
        return end.count_timeout();
      }
      if (sent != status::ok) break;
      ++index;
    }
    while (end.awaited() != 0) {
      if (!end.wait_for(timeout).until(visit_ready)) return end.count_timeout();
    }
    return sent != status::ok ? end.admission() : worst;
  }
};

}  // namespace vigil::detail
