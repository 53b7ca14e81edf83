#pragma once

#include <cstddef>
#include <vigil/measure.hpp>

#include "requests.hpp"

namespace bench {

template <bool ReplyOnly>
inline constexpr const char* vigil_name = ReplyOnly ? "vigil" : "vigil-ordered";

/// Times `call` on a runtime or a channel, and checks every answer.
template <bool ReplyOnly, std::size_t Bytes = small_payload_bytes, class Caller>
void measure_calls(vigil::sampler& round, Caller& caller) {
  AddOne<Bytes, ReplyOnly> request{};
  for (std::uint32_t seed = 1; round.more(); ++seed) {
    fill(std::span{request.words}, seed);
    const auto reply = round.time([&] { return caller.call(request); });
    vigil::sampler::check(is_answer(std::span{*reply}, seed));
  }
}

/// Adds `vigil` and `vigil-ordered`, with default options.
void add_vigil(vigil::contest& contest, vigil::device where, std::size_t bytes);

}  // namespace bench
