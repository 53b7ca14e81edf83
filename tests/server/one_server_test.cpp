// Many channels, teams and lengths on one server.

#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <future>
#include <numeric>
#include <random>
#include <vector>

#include "support/fixtures.hpp"
#include "support/mixed_requests.hpp"

namespace test {
namespace {

using counter_view = vigil::view<std::uint32_t>;

/// Sends a burst of one type, and returns how many answers were wrong or missing.
template <class Request>
std::size_t send_burst(mixed_channel& own, counter_view counter, std::uint32_t& sent,
                       std::minstd_rand& random) {
  std::vector<Request> requests(random() % 3 == 0 ? 1 + random() % 12 : 1, Request{counter, 0, {}});
  std::vector<std::uint32_t> sums;
  for (Request& request : requests) {
    // On both sides of what a poll carries, and of what one warp fetches.
    const std::size_t most = std::array{4, 130, 700, 4000}[random() % 4];
    std::ignore = request.items.resize(random() % (std::min(most, request.items.capacity()) + 1));
    sums.push_back(0);
    for (std::uint32_t& item : request.items) sums.back() += item = random();
  }
  std::uint32_t right = 0;
  auto sum = sums.begin();
  const auto check = [&](const auto& done) {
    right += done && done->count == ++sent && done->sum == *sum++;
  };
  if (requests.size() == 1) {
    check(own.call(requests[0]));
  } else {
    std::ignore = own.call_all(requests, check);
  }
  return requests.size() - right;
}

/// Leaves calls in flight, which a call on another channel would overtake.
void give_up_calls(const mixed_runtime& server, counter_view counter, int count) {
  for (int i = 0; i < count; ++i) {
    const status ending = server.call(SoloSum{counter, 5'000'000, {}}, 0ns).status();
    REQUIRE((ending == status::timed_out || ending == status::ok));
  }
}

}  // namespace

TEST_CASE("each channel of one server keeps its order, for every team and length", "[host][gpu]") {
  const vigil::device device = where();
  const unsigned blocks = GENERATE(3, 17);
  const unsigned channels = GENERATE(1, 3, 32);
  const unsigned threads = std::min(channels, device.is_cuda() ? 12U : 3U);
  const std::uint64_t bursts = scaled(device.is_cuda() ? 3000 : 100);
  auto server = start_mixed(device, blocks,
                            {.channels = channels,
                             .depth = 8,
                             .lease = 200us,
                             .timeout = 60s,
                             .wait = vigil::wait_policy::yield});
  auto counters = vigil::buffer<std::uint32_t>::on_device(device, channels);
  std::vector<mixed_channel> open;
  while (open.size() < channels) open.push_back(server.open_channel());
  std::vector<std::uint32_t> sent(channels);

  const auto call = [&](unsigned thread) {
    std::minstd_rand random{thread + 1};
    std::size_t wrong = 0;
    for (std::uint64_t burst = 0; burst < bursts; ++burst) {
      // It moves on now and then, so that channels become quiet and busy again.
      const unsigned own = thread + threads * (burst / 40 % (channels / threads));
      constexpr std::array senders{send_burst<SoloSum>, send_burst<WarpSum>, send_burst<BlockSum>,
                                   send_burst<GridSum>};
      wrong += senders[random() % senders.size()](open[own], counters.view().subview(own, 1),
                                                  sent[own], random);
    }
    return wrong;
  };
  std::vector<std::future<std::size_t>> callers;
  callers.reserve(threads);
  for (unsigned thread = 0; thread < threads; ++thread)
    callers.push_back(std::async(std::launch::async, call, thread));
  for (auto& caller : callers) CHECK(caller.get() == 0);
  CHECK(server.stop() == status::ok);
  CHECK(server.stats().requests == std::reduce(sent.begin(), sent.end()));
}

TEST_CASE("one thread's calls keep their order after timeouts", "[host][gpu]") {
  const vigil::device device = where();
  auto server = start_mixed(device, 3, {.channels = 8, .timeout = 60s});
  auto counter = vigil::buffer<std::uint32_t>::on_device(device, 1);
  for (std::uint32_t round = 1; round <= 5; ++round) {
    give_up_calls(server, counter.view(), 4);
    const auto unrelated = server.open_channel();
    REQUIRE(server.call(GridSum{counter.view(), 0, {}})->count == 5 * round);
  }
}

TEST_CASE("opening the channel of calls that timed out keeps their order", "[host][gpu]") {
  const vigil::device device = where();
  auto server = start_mixed(device, 3, {.channels = 2, .timeout = 60s});
  auto counter = vigil::buffer<std::uint32_t>::on_device(device, 1);
  auto first = server.open_channel();
  give_up_calls(server, counter.view(), 8);
  const auto second = server.open_channel();
  first = {};
  CHECK(server.call(SoloSum{counter.view(), 0, {}})->count == 9);
}

TEST_CASE("a channel whose calls stay in flight is not opened, and not lost", "[host][gpu]") {
  const vigil::device device = where();
  // This comes first, so that the short timeout need not cover CUDA's start.
  auto counter = vigil::buffer<std::uint32_t>::on_device(device, 1);
  auto server =
      start_mixed(device, 3, {.channels = 2, .depth = 2, .timeout = 60s, .setup_timeout = 1s});
  const auto first = server.open_channel();
  REQUIRE(server.call(SoloSum{counter.view(), 3'000'000'000, {}}, 0ns).status() ==
          status::timed_out);
  CHECK_THROWS_WITH(server.open_channel(), ContainsSubstring("requests that were given up"));
  CHECK(server.call(SoloSum{counter.view(), 0, {}})->count == 2);
}

TEST_CASE("call_all after a timeout keeps the order and leaves other channels usable",
          "[host][gpu]") {
  const vigil::device device = where();
  auto server = start_mixed(device, 3, {.timeout = 10s});
  auto counter = vigil::buffer<std::uint32_t>::on_device(device, 1);
  give_up_calls(server, counter.view(), 4);
  const std::array requests{SoloSum{counter.view(), 0, {}}};
  const auto call_again = [&](const auto& done) {
    CHECK(done->count == 5);
    CHECK(server.call(requests[0]).status() == status::ok);
  };
  CHECK(server.call_all(requests, call_again) == status::ok);
}

TEST_CASE("pipelining channels do not hold up a later one", "[host][gpu]") {
  const vigil::device device = where();
  constexpr std::uint32_t backlog = 120;
  auto server = start_mixed(device, 3, {.channels = 32, .depth = 128, .timeout = 60s});
  auto counter = vigil::buffer<std::uint32_t>::on_device(device, 1);
  std::vector<mixed_channel> open(32);
  for (auto& own : open) own = server.open_channel();
  // The first is slow, so that all the others are waiting when it ends.
  REQUIRE(open[0].submit(BlockSum{counter.view(), 20'000'000, {}}) == status::ok);
  const BlockSum quick{counter.view(), 0, {}};
  for (int i = 0; i < 10; ++i) REQUIRE(open.back().submit(quick) == status::ok);
  for (std::uint32_t i = 0; i < 2 * backlog; ++i) REQUIRE(open[i % 2].submit(quick) == status::ok);
  std::uint32_t last = 0;
  const auto note = [&](const auto& done) {
    if constexpr (requires { done->count; }) last = done->count;
  };
  REQUIRE(open.back().drain(note) == status::ok);
  CHECK((last >= 10 && last < backlog));
  CHECK(server.stop() == status::ok);
}

TEST_CASE("handlers that outlast each lease starve no channel", "[host][gpu]") {
  const vigil::device device = where();
  auto server = start_mixed(device, GENERATE(3, 17), {.lease = 200us, .timeout = 60s});
  auto counter = vigil::buffer<std::uint32_t>::on_device(device, 1);
  std::array busy{server.open_channel(), server.open_channel()};
  constexpr std::uint32_t backlog = 100;
  const bool on_block = GENERATE(false, true);
  for (std::uint32_t i = 0; i < 2 * backlog; ++i) {
    auto& own = busy[i % 2];
    REQUIRE((on_block ? own.submit(BlockSum{counter.view(), 4'000'000, {}})
                      : own.submit(WarpSum{counter.view(), 4'000'000, {}})) == status::ok);
  }
  CHECK(server.call(SoloSum{counter.view(), 0, {}})->count < backlog / 2);
  CHECK(server.stop() == status::ok);
}

TEST_CASE("a request of an unknown kind fails alone", "[host][gpu]") {
  const vigil::device device = where();
  auto server = start_mixed(device, 3);
  auto counter = vigil::buffer<std::uint32_t>::on_device(device, 1);
  const auto refused = server.call(Unknown{});
  CHECK(refused.status() == status::failed);
  CHECK(refused.error_code() == vigil::detail::malformed_request);
  CHECK(server.call(SoloSum{counter.view(), 0, {}})->count == 1);
}

}  // namespace test
