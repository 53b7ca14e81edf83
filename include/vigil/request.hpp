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

/// A `reply_only` request for a grid may declare `static constexpr bool first_block_replies =
/// true;`. Then only the first block's response and `fail` count, and its reply does not wait for
/// the other blocks.
template <class Request>
inline constexpr bool first_block_replies = false;
template <class Request>
  requires requires { Request::first_block_replies; }
inline constexpr bool first_block_replies<Request> = Request::first_block_replies;

/// A request type may declare `static constexpr bool latest_only = true;`. Sending such a request
/// then ends the earlier ones of its type and stream that still wait on its channel, as `skipped`.
template <class Request>
inline constexpr bool latest_only = false;
template <class Request>
  requires requires { Request::latest_only; }
inline constexpr bool latest_only<Request> = Request::latest_only;

}  // namespace vigil
