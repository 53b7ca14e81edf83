#include <catch2/catch_template_test_macros.hpp>

#include "support/batch_fixtures.hpp"

namespace test {
namespace {

/// A runtime that serves the request type, with four streams.
template <class Request>
auto start_for_frames() {
  if constexpr (std::is_same_v<Request, BatchFrame>) {
    return start_batches(in_cluster, {.streams = 4, .replicas = 2});
  } else {
    return start_solo_steps(where(), patient({.streams = 4}));
  }
}

/// `server` may be a channel.
template <class Request, class Server>
void abandon_frames(Server& server, const Request& frame) {
  for (int i = 0; i < 19; ++i) REQUIRE(server.call(frame, 1ms).status() == status::timed_out);
}

}  // namespace

TEMPLATE_TEST_CASE("19 abandoned frames behind a stall on their channel step once", "[host][gpu]",
                   Frame, BatchFrame) {
  auto server = start_for_frames<TestType>();
  gate held{where()};
  // A call that follows a timeout takes the same channel.
  REQUIRE(server.call(held.request(), 1ms).status() == status::timed_out);
  REQUIRE(held.reached());
  abandon_frames(server, TestType{2});
  held.open();
  CHECK(steps_of(server, 2) == 1);
  CHECK(server.call(TestType{2})->count == first_count + 1);
}

TEMPLATE_TEST_CASE("19 abandoned frames behind a stall on another channel step once", "[host][gpu]",
                   Frame, BatchFrame) {
  auto server = start_for_frames<TestType>();
  auto lane = server.open_channel();
  // A GPU reads the first frame during the stall only if the channel is in use.
  const std::uint32_t earlier = GENERATE(0, 3);
  for (std::uint32_t i = 0; i < earlier; ++i) REQUIRE(lane.call(TestType{2}));
  pile_up(server, [&] { abandon_frames(lane, TestType{2}); });
  CHECK(steps_of(lane, 2) == earlier + 1);
}

TEST_CASE("only a latest_only type without streams skips its abandoned requests", "[host][gpu]") {
  auto server = start_for_frames<IntegrateLatest>();
  auto lane = server.open_channel();
  pile_up(server, [&] {
    abandon_frames(lane, IntegrateLatest{1000});
    abandon_frames(lane, Integrate{1});
    REQUIRE(lane.call(IntegrateLatest{100}, 1ms).status() == status::timed_out);
  });
  CHECK(*lane.call(Integrate{0}) == 119);
}

TEMPLATE_TEST_CASE("a frame replaces only those of its own stream and channel", "[host][gpu]",
                   Frame, BatchFrame) {
  auto server = start_for_frames<TestType>();
  auto lanes = open_channels(server, 2);
  pile_up(server, [&] {
    for (auto& lane : lanes) {
      for (const std::uint32_t stream : {0, 1, 0, 2, 4, 1, 4, 0})
        REQUIRE(lane.submit(TestType{stream}) == status::ok);
      REQUIRE(lane.submit(SoloStep{0}) == status::ok);
    }
  });
  using enum status;
  for (auto& lane : lanes) {
    CHECK(statuses_of(endings_of(lane)) ==
          std::vector{skipped, skipped, skipped, ok, failed, ok, failed, ok, ok});
  }
  CHECK((steps_of(server, 0) == 4 && steps_of(server, 1) == 2 && steps_of(server, 2) == 2));
}

TEST_CASE("a frame replaces only those of its own type", "[host][gpu]") {
  auto server = start_for_frames<Frame>();
  auto lane = server.open_channel();
  pile_up(server, [&] {
    for (int i = 0; i < 2; ++i) {
      REQUIRE(lane.submit(Frame{0}) == status::ok);
      REQUIRE(lane.submit(IntegrateLatest{0}) == status::ok);
      REQUIRE(lane.submit(SoloStep{0}) == status::ok);
    }
  });
  using enum status;
  CHECK(statuses_of(endings_of(lane)) == std::vector{skipped, skipped, ok, ok, ok, ok});
}

TEMPLATE_TEST_CASE("a frame that races with the next either runs or is skipped", "[host][gpu]",
                   Frame, BatchFrame) {
  auto server = start_for_frames<TestType>();
  std::vector<TestType> frames(where().is_cuda() ? 200'000 : 3000);
  for (std::uint32_t i = 0; i < frames.size(); ++i) frames[i].stream = i / 2 % 4;
  std::array<std::uint32_t, 4> runs{};
  const status outcome = server.call_all(frames, [&](const auto& done) {
    const bool is_last = done.tag() + 8 >= frames.size() && done.tag() % 2 == 1;
    if (is_last || done.status() != status::skipped)
      REQUIRE(done->count == first_count + runs[frames[done.tag()].stream]++);
  });
  CHECK((outcome == status::ok || outcome == status::skipped));
  for (std::uint32_t i = 0; i < runs.size(); ++i) CHECK(steps_of(server, i) == runs[i]);
}

TEMPLATE_TEST_CASE("call_all says skipped unless something else went wrong", "[host][gpu]", Frame,
                   BatchFrame) {
  using streams = std::vector<std::uint32_t>;
  const auto [sent, expected] = GENERATE(table<streams, status>({{{0, 1, 2}, status::ok},
                                                                 {{0, 0, 1}, status::skipped},
                                                                 {{9, 0, 0, 1}, status::failed},
                                                                 {{0, 0, 9, 1}, status::failed}}));
  auto server = start_for_frames<TestType>();
  auto lane = server.open_channel();
  std::vector<TestType> frames(sent.size());
  std::ranges::transform(sent, frames.begin(), [](std::uint32_t i) { return TestType{i}; });
  status outcome = status::full;
  std::jthread caller;
  pile_up(server, [&] {
    const std::uint64_t all_sent = server.stats().requests + frames.size();
    caller = std::jthread{[&] { outcome = lane.call_all(frames, [](const auto&) {}); }};
    // Once the last is counted, those before it have done their replacing.
    REQUIRE(eventually([&] { return server.stats().requests == all_sent; }));
  });
  caller.join();
  CHECK(outcome == expected);
}

TEST_CASE("a skipped request has no value, and says why", "[host][gpu]") {
  auto server = start_for_frames<Frame>();
  auto lane = server.open_channel();
  pile_up(server, [&] {
    for (const std::uint64_t tag : {0, 1}) REQUIRE(lane.submit(Frame{}, tag) == status::ok);
  });
  REQUIRE(lane.drain([](const auto& done) {
    if (done.tag() != 0) return;
    CHECK((to_string(done.status()) == "skipped" && done.error_code() == 0));
    CHECK_THROWS_WITH(done.value(), ContainsSubstring("skipped") && ContainsSubstring("replaced"));
  }) == status::ok);
}

}  // namespace test
