#pragma once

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
};

}  // namespace vigil::detail
