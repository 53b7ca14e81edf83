#pragma once

#include <array>
#include <cstdint>
#include <vigil/detail/entry_points.hpp>
#include <vigil/handler_clock.hpp>
#include <vigil/vigil.hpp>

namespace test {

using words = std::array<std::uint32_t, 12>;

/// Answered with each word plus one.
template <bool ReplyOnly>
struct BasicEcho {
  words in;
  using response = words;
  static constexpr bool reply_only = ReplyOnly;
};
using Echo = BasicEcho<true>;
using OrderedEcho = BasicEcho<false>;

/// Adds one to the counter, and answers with the sum: a loss, repeat or swap shows.
struct Count {
  vigil::view<std::uint64_t> counter;
  using response = std::uint64_t;
};

/// Answered with its bytes reversed.
template <std::size_t Size>
struct Reverse {
  std::array<std::uint8_t, Size> in;
  using response = std::array<std::uint8_t, Size>;
};

/// Answered with `length` items: their index plus the sum of the request's items.
struct Resize {
  std::uint32_t length;
  vigil::list<std::uint32_t, 4000> items;
  using response = vigil::list<std::uint32_t, 4000>;
};

/// Writes `in` plus one to `out`.
struct Copy {
  vigil::view<const std::uint32_t> in;
  vigil::view<std::uint32_t> out;
  using response = vigil::done;
};

/// Sets one word of the response; or fails with `code`, having written all of it.
struct Mark {
  std::uint32_t index;
  bool fail;
  int code;
  using response = words;
  static constexpr bool reply_only = true;
};

/// Sets word 1 of the gate, and returns once the host has set word 0.
struct Wait {
  vigil::view<std::uint32_t> gate;
  bool heed_stop;
  using response = bool;  ///< Whether it returned because of a stop.
};

struct Spin {
  std::uint64_t nanoseconds;
  using response = vigil::done;
};

struct Crash {
  bool out_of_bounds;
  using response = int;
};

/// Reads the view that the handler holds.
struct Peek {
  using response = std::uint32_t;
};

#define TEST_REQUESTS                                                                           \
  Echo, OrderedEcho, Count, Reverse<1>, Reverse<13>, Reverse<49>, Reverse<16384>, Resize, Copy, \
      Mark, Wait, Spin, Crash, Peek
using runtime = vigil::runtime<TEST_REQUESTS>;
using channel = vigil::channel<TEST_REQUESTS>;

runtime start(vigil::device where, const vigil::options& settings = {},
              const vigil::detail::overrides& fakes = {},
              vigil::view<const std::uint32_t> held = {});

vigil::launcher<Wait, Count> make_launcher(vigil::device gpu, const vigil::options& settings = {});

vigil::runtime<Spin> start_timed(vigil::device where, vigil::handler_clock& clock);

/// A handler that has not opted in to the host back end.
vigil::runtime<Peek> start_gpu_only(vigil::device where);

}  // namespace test
