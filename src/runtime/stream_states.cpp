#include "runtime/stream_states.hpp"

#include <algorithm>
#include <vector>

namespace vigil::detail {

stream_states::stream_states(device where, const handler_copy& handler, const options& settings)
    : count_(settings.streams.value_or(0)),
      memory_(where, memory_kind::device, count_ * handler.initial_stream_state.size()) {
  const std::vector<std::byte>& one = handler.initial_stream_state;
  // An allocation starts as zeros.
  if (std::ranges::all_of(one, [](std::byte value) { return value == std::byte{}; })) return;
  std::vector<std::byte> all;
  all.reserve(memory_.bytes());
  for (std::uint32_t i = 0; i < count_; ++i) all.insert(all.end(), one.begin(), one.end());
  memory_.upload(all.data(), all.size());
}

}  // namespace vigil::detail
