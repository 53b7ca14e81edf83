#include <catch2/generators/catch_generators.hpp>
#include <vector>

#include "support/fixtures.hpp"

namespace test {
namespace {

struct ending {
  std::uint64_t tag;
  status state;
  bool operator==(const ending&) const = default;
};

std::vector<ending> drain_all(channel& lane) {
  std::vector<ending> endings;
  REQUIRE(lane.drain([&](const auto& done) { endings.push_back({done.tag(), done.status()}); }) ==
          status::ok);
  return endings;
}

}  // namespace

TEST_CASE("a full ring refuses more and loses nothing", "[host][gpu][memcheck]") {
  const unsigned depth = GENERATE(1U, 8U, 512U);
  auto counter = vigil::buffer<std::uint64_t>::mapped(where(), 1);
  auto server = start(where(), {.depth = depth});
  auto lane = server.open_channel();
  for (unsigned i = 1; i <= depth; ++i)
    REQUIRE(lane.submit(Count{counter.view()}, i) == status::ok);
  CHECK(lane.submit(Count{counter.view()}) == status::full);
  CHECK(lane.call(Count{counter.view()}).status() == status::full);
  CHECK(lane.in_flight() == depth);

  std::uint64_t next = 1;
  const auto in_order = [&](const vigil::completion<Count>& done) {
    CHECK(done.tag() == next);
    CHECK(*done == next);
    ++next;
  };
  const auto never = [](const auto&) { FAIL("a completion of another type"); };
  CHECK(lane.drain(vigil::overloaded{in_order, never}) == status::ok);
  CHECK(*lane.call(Count{counter.view()}) == depth + 1);
}

TEST_CASE("a call leaves earlier completions for poll", "[host][gpu]") {
  auto server = start(where());
  auto lane = server.open_channel();
  REQUIRE(lane.submit(Echo{}, 1) == status::ok);
  CHECK(*lane.call(Echo{pattern(5)}) == plus_one(pattern(5)));
  REQUIRE(lane.submit(Reverse<13>{}, 2) == status::ok);
  CHECK(drain_all(lane) == std::vector<ending>{{1, status::ok}, {2, status::ok}});
}

TEST_CASE("a visitor may submit or throw without a completion being repeated", "[host][gpu]") {
  auto server = start(where(), {.depth = 1});
  auto lane = server.open_channel();
  std::uint64_t seen = 0;
  const auto chain = [&](const auto& done) {
    CHECK(done.tag() == seen++);
    REQUIRE(lane.submit(Echo{}, seen) == status::ok);
    if (seen == 10) throw std::out_of_range{"enough"};
  };
  REQUIRE(lane.submit(Echo{}, 0) == status::ok);
  CHECK_THROWS_AS(lane.drain(chain), std::out_of_range);
  CHECK(drain_all(lane) == std::vector<ending>{{10, status::ok}});
}

TEST_CASE("a handler fails one request and the next gets a zeroed response",
          "[host][gpu][memcheck]") {
  auto server = start(where());
  const int code = GENERATE(0, -7, 42);
  const auto refused = server.call(Mark{0, true, code});
  CHECK(refused.status() == status::failed);
  CHECK(refused.error_code() == code);
  CHECK_THROWS_WITH(*refused, ContainsSubstring("error code " + std::to_string(code)));
  CHECK(*server.call(Mark{1, false, 0}) == words{0, 1});

  auto lane = server.open_channel();
  const auto check = vigil::overloaded{[&](const vigil::completion<Mark>& done) {
                                         words expected{};
                                         expected[done.tag() % 12] = 1;
                                         if (done.tag() % 5 == 0) {
                                           CHECK(done.status() == status::failed);
                                           CHECK(done.error_code() == code);
                                         } else {
                                           CHECK(*done == expected);
                                         }
                                       },
                                       [](const auto&) {}};
  for (std::uint32_t i = 1; i <= 600; ++i) {
    REQUIRE(lane.submit(Mark{i % 12, i % 5 == 0, code}, i) == status::ok);
    if (i % 60 == 0) REQUIRE(lane.drain(check) == status::ok);
  }
}

TEST_CASE("a late reply never answers another request", "[host][gpu]") {
  auto server = start(where(), {.depth = GENERATE(1U, 64U)});
  auto counter = vigil::buffer<std::uint64_t>::mapped(where(), 1);
  gate held{where()};
  auto lane = server.open_channel();
  const auto late = lane.call(held.request(), 2ms);
  CHECK(late.status() == status::timed_out);
  CHECK_THROWS_AS(late.value(), vigil::error);

  // With one slot this is not even sent; with more it waits behind the first, and runs later.
  const status second = lane.call(Count{counter.view()}, 2ms).status();
  REQUIRE((second == status::full || second == status::timed_out));
  const std::uint64_t ran = second == status::timed_out ? 1 : 0;
  CHECK(server.stats().timeouts == 1 + ran);

  held.open();
  CHECK(*lane.call(Count{counter.view()}) == ran + 1);
  CHECK(drain_all(lane).empty());
}

TEST_CASE("no reply waits for a later handler", "[host][gpu]") {
  auto server = start(where());
  gate open{where()};
  gate shut{where()};
  auto lane = server.open_channel();
  for (int i = 0; i < 10; ++i) REQUIRE(lane.submit(open.request()) == status::ok);
  REQUIRE(lane.submit(shut.request()) == status::ok);
  open.open();
  const auto ignore = [](const auto&) {};
  CHECK(eventually([&] { return lane.poll(ignore), lane.in_flight() == 1; }));
  CHECK(lane.drain(ignore, 1ms) == status::timed_out);
}

TEST_CASE("a channel closed with requests in flight opens again clean", "[host][gpu]") {
  auto server = start(where(), {.channels = 1});
  auto counter = vigil::buffer<std::uint64_t>::mapped(where(), 1);
  gate held{where()};
  auto lane = server.open_channel();
  REQUIRE(lane.submit(held.request(), 1) == status::ok);
  REQUIRE(lane.submit(Count{counter.view()}, 2) == status::ok);
  lane = {};

  lane = server.open_channel();
  CHECK(lane.in_flight() == 0);
  REQUIRE(lane.submit(Echo{}, 3) == status::ok);
  held.open();
  CHECK(drain_all(lane) == std::vector<ending>{{3, status::ok}});
  CHECK(*lane.call(Count{counter.view()}) == 2);
}

TEST_CASE("a visitor may close its channel", "[host][gpu]") {
  channel lane;
  {
    auto server = start(where());
    lane = server.open_channel();
    for (int i = 0; i < 3; ++i) REQUIRE(lane.submit(Echo{}) == status::ok);
  }
  CHECK(lane.poll([&](const auto&) { lane = {}; }) == 1);
}

TEST_CASE("drain keeps its deadline when the visitor submits for ever", "[host][gpu]") {
  auto server = start(where());
  auto lane = server.open_channel();
  REQUIRE(lane.submit(Echo{}) == status::ok);
  int visits = 0;
  const auto resubmit = [&](const auto&) {
    ++visits;
    REQUIRE(lane.submit(Echo{}) == status::ok);
    std::this_thread::sleep_for(5ms);
  };
  CHECK(lane.drain(resubmit, 12ms) == status::timed_out);
  CHECK(visits <= 3);
}

TEST_CASE("a channel outlives its runtime", "[host][gpu]") {
  channel lane;
  CHECK(lane.call(Echo{}).status() == status::stopped);
  {
    auto server = start(where());
    lane = server.open_channel();
    REQUIRE(lane.submit(Echo{}, 1) == status::ok);
    REQUIRE(lane.call(Echo{}));
  }
  CHECK(lane.submit(Echo{}) == status::stopped);
  CHECK(lane.call(Echo{}).status() == status::stopped);
  CHECK(drain_all(lane) == std::vector<ending>{{1, status::ok}});
}

}  // namespace test
