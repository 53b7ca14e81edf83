#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <vigil/handler_clock.hpp>
#include <vigil/vigil.hpp>

#include "payload.hpp"

namespace bench {

/// The words travel in the message.
template <std::size_t Bytes, bool ReplyOnly>
struct AddOne {
  using response = std::array<std::uint32_t, Bytes / 4>;
  static constexpr bool reply_only = ReplyOnly;
  alignas(std::min<std::size_t>(Bytes, 16)) response words;
};

template <std::size_t Bytes>
using adder = vigil::runtime<AddOne<Bytes, true>, AddOne<Bytes, false>>;

template <std::size_t Bytes>
adder<Bytes> start_adder(vigil::device where, const vigil::options& settings = {});
adder<small_payload_bytes> start_warp_adder(vigil::device where);
adder<small_payload_bytes> start_block_adder(vigil::device where);
adder<small_payload_bytes> start_timed_adder(vigil::device where, vigil::handler_clock& clock);

/// The words stay in place. Writing them is an effect, so this cannot be `reply_only`.
struct AddOneInPlace {
  vigil::view<const std::uint32_t> in;
  vigil::view<std::uint32_t> out;
  using response = vigil::done;
};

vigil::runtime<AddOneInPlace> start_in_place_adder(vigil::device where);

}  // namespace bench
