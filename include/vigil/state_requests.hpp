#pragma once

#include <vigil/request.hpp>
#include <vigil/stream_id.hpp>
#include <vigil/view.hpp>

// Requests that a handler wrapped in `with_state_access` serves. A view has one item for a `state`,
// and one for each block for a `block_state`. For a `stream_state` it has one.
namespace vigil {

template <class State>
struct read_state {
  view<State> into;
  using response = done;
};

template <class State>
struct write_state {
  view<const State> from;
  using response = done;
};

/// Value-initialises it again.
template <class State>
struct reset_state {
  using response = done;
};

template <class State>
struct read_stream {
  stream_id stream;
  view<State> into;
  using response = done;
};

template <class State>
struct write_stream {
  stream_id stream;
  view<const State> from;
  using response = done;
};

/// Value-initialises the stream's state again.
template <class State>
struct reset_stream {
  stream_id stream;
  using response = done;
  static constexpr bool reply_only = true;
};

}  // namespace vigil
