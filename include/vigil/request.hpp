#pragma once

namespace vigil {

/// The response of a request that has nothing to say but that it has run.
struct done {};

/// A request type may declare `static constexpr bool reply_only = true;` to promise that its
/// handler writes nothing but the response and the handler's `state`. That saves the release fence.
template <class Request>
inline constexpr bool reply_only = false;
template <class Request>
  requires requires { Request::reply_only; }
inline constexpr bool reply_only<Request> = Request::reply_only;

}  // namespace vigil
