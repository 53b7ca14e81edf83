#pragma once

#include <algorithm>
#include <vector>
#include <vigil/buffer.hpp>
#include <vigil/measure.hpp>

#include "payload.hpp"

namespace bench {

/// The mapped memory of a method that leaves its data in place.
struct in_place {
  vigil::buffer<std::uint32_t> in;
  vigil::buffer<std::uint32_t> out;

  in_place(vigil::device where, std::size_t bytes)
      : in(vigil::buffer<std::uint32_t>::mapped(where, bytes / 4)),
        out(vigil::buffer<std::uint32_t>::mapped(where, bytes / 4)) {}

  /// Times writing the request, `round_trip()` and reading the response, and checks every answer.
  template <class RoundTrip>
  void measure(vigil::sampler& round, RoundTrip round_trip) {
    const std::span<std::uint32_t> shared_in = in.span();
    const std::span<std::uint32_t> shared_out = out.span();
    std::vector<std::uint32_t> request(in.size());
    std::vector<std::uint32_t> response(in.size());
    while (round.more()) {
      fill(std::span{request}, ++seed);
      round.time([&] {
        std::ranges::copy(request, shared_in.begin());
        round_trip();
        std::ranges::copy(shared_out, response.begin());
      });
      vigil::sampler::check(is_answer(std::span{response}, seed));
    }
  }

  /// Counts the requests, so that it can serve as a flag's value.
  std::uint32_t seed = 0;
};

}  // namespace bench
