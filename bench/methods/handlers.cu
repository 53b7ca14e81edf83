#include <type_traits>
#include <vigil/start.hpp>
#include <vigil/timed.hpp>

#include "requests.hpp"

namespace bench {
namespace {

template <std::size_t Bytes>
struct Adder {
  static constexpr bool runs_on_host = true;
  static constexpr bool alone = Bytes <= small_payload_bytes;
  using team_type = std::conditional_t<alone, vigil::solo, vigil::warp>;

  template <bool ReplyOnly>
  VIGIL_HOST_DEVICE void operator()(team_type team, const AddOne<Bytes, ReplyOnly>& request,
                                    AddOne<Bytes, ReplyOnly>::response& out) const {
    for (std::uint32_t base = 0; base < out.size(); base += team.size()) {
      out[base + team.rank()] = request.words[base + team.rank()] + 1;
    }
  }
};

/// For a team that is larger than the message.
template <class Team>
struct TeamAdder {
  static constexpr bool runs_on_host = true;

  template <bool ReplyOnly>
  VIGIL_HOST_DEVICE void operator()(Team team,
                                    const AddOne<small_payload_bytes, ReplyOnly>& request,
                                    AddOne<small_payload_bytes, ReplyOnly>::response& out) const {
    for (std::uint32_t i = team.rank(); i < out.size(); i += team.size())
      out[i] = request.words[i] + 1;
  }
};

template <class Handler>
adder<small_payload_bytes> start_small(vigil::device where, const Handler& handler) {
  return vigil::start<AddOne<small_payload_bytes, true>, AddOne<small_payload_bytes, false>>(
      where, handler);
}

struct alignas(16) four_words {
  std::uint32_t x, y, z, w;
};

struct InPlaceAdder {
  static constexpr bool runs_on_host = true;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const AddOneInPlace& request,
                                    vigil::done&) const {
    const auto* in = reinterpret_cast<const four_words*>(request.in.data());
    auto* out = reinterpret_cast<four_words*>(request.out.data());
    const std::size_t count = request.in.size() / 4;
    for (std::size_t i = team.rank(); i < count; i += team.size()) {
      const four_words words = in[i];
      out[i] = {words.x + 1, words.y + 1, words.z + 1, words.w + 1};
    }
  }
};

}  // namespace

template <std::size_t Bytes>
adder<Bytes> start_adder(vigil::device where, const vigil::options& settings) {
  return vigil::start<AddOne<Bytes, true>, AddOne<Bytes, false>>(where, Adder<Bytes>{}, settings);
}

template adder<4> start_adder<4>(vigil::device, const vigil::options&);
template adder<48> start_adder<48>(vigil::device, const vigil::options&);
template adder<256> start_adder<256>(vigil::device, const vigil::options&);
template adder<1024> start_adder<1024>(vigil::device, const vigil::options&);
template adder<4096> start_adder<4096>(vigil::device, const vigil::options&);

adder<small_payload_bytes> start_warp_adder(vigil::device where) {
  return start_small(where, TeamAdder<vigil::warp>{});
}

adder<small_payload_bytes> start_block_adder(vigil::device where) {
  return start_small(where, TeamAdder<vigil::block>{});
}

adder<small_payload_bytes> start_timed_adder(vigil::device where, vigil::handler_clock& clock) {
  return start_small(where, vigil::timed{Adder<small_payload_bytes>{}, clock});
}

vigil::runtime<AddOneInPlace> start_in_place_adder(vigil::device where) {
  return vigil::start<AddOneInPlace>(where, InPlaceAdder{});
}

}  // namespace bench
