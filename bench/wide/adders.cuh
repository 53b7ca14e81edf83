#pragma once

#include "../methods/payload.hpp"
#include "methods.cuh"

// Handlers that do next to nothing, so that what is timed is the way to the team and back.
namespace bench {

/// The response is the request's last words, each plus one.
template <std::size_t InBytes, std::size_t OutBytes, bool FirstBlockReplies = false>
struct AddOneToLast {
  using response = std::array<std::uint32_t, OutBytes / 4>;
  static constexpr bool reply_only = true;
  static constexpr bool first_block_replies = FirstBlockReplies;
  alignas(16) std::array<std::uint32_t, InBytes / 4> words;

  template <class Team>
  VIGIL_HOST_DEVICE void answer(Team team, response& out) const {
    for (std::uint32_t i = team.rank(); i < out.size(); i += team.size())
      out[i] = words[words.size() - out.size() + i] + 1;
  }
};

template <class Request, unsigned Blocks>
struct GridAdder {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Request& request,
                                    Request::response& out) const {
    if constexpr (sizeof out > small_payload_bytes) {
      request.answer(team, out);
    } else if (team.block_index() == 0) {
      request.answer(team.block(), out);
    }
  }
};

template <class Request>
struct Additions {
  using request = Request;
  std::vector<Request> inputs{64};

  Additions() {
    for (std::uint32_t i = 0; i < inputs.size(); ++i) fill(std::span{inputs[i].words}, i);
  }
  [[nodiscard]] bool is_right(std::size_t index, const Request::response& answer) const {
    return std::ranges::equal(std::span{inputs[index].words}.last(answer.size()), answer,
                              [](std::uint32_t in, std::uint32_t out) { return out == in + 1; });
  }
};

}  // namespace bench
