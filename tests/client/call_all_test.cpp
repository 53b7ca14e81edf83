#include <catch2/generators/catch_generators.hpp>
#include <random>
#include <ranges>
#include <vector>

#include "support/fixtures.hpp"

namespace test {

TEST_CASE("a range of requests is answered in order, each made once", "[host][gpu]") {
  auto server = start(where(), {.depth = GENERATE(1U, 64U)});
  const std::uint64_t count = GENERATE(0, 1, 1000);
  std::uint64_t made = 0;
  auto echoes = std::views::iota(std::uint64_t{0}, count) | std::views::transform([&](auto seed) {
                  ++made;
                  return Echo{pattern(seed)};
                });
  std::uint64_t right = 0;
  const auto check = [&](const vigil::completion<Echo>& done) {
    right += done.tag() == right && *done == plus_one(pattern(right));
  };
  SECTION("on a runtime") { CHECK(server.call_all(echoes, check) == status::ok); }
  SECTION("on a channel") { CHECK(server.open_channel().call_all(echoes, check) == status::ok); }
  CHECK((right == count && made == count));
}

TEST_CASE("ranges of any length mix with calls, through many cycles of stamps", "[host][gpu]") {
  const unsigned depth = GENERATE(2U, 4096U);
  auto server = start(where(), {.channels = 1, .depth = depth});
  std::minstd_rand random{depth};
  std::uint64_t wrong = 0;
  for (std::uint64_t seed = 0; seed < (depth == 2 ? 20'000 : scaled(2'000'000));) {
    std::vector<Echo> echoes(random() % (3 * depth + 8));
    for (std::size_t i = 0; i < echoes.size(); ++i) echoes[i] = {pattern(seed + i)};
    std::size_t visited = 0;
    REQUIRE(server.call_all(echoes, [&](const auto& done) {
      const std::size_t index = visited++;
      wrong += done.tag() != index || *done != plus_one(pattern(seed + index));
    }) == status::ok);
    REQUIRE(visited == echoes.size());
    seed += echoes.size() + 1;
    wrong += *server.call(Echo{pattern(seed)}) != plus_one(pattern(seed));
  }
  CHECK(wrong == 0);
}

TEST_CASE("a range reports a failed request and runs the rest", "[host][gpu]") {
  std::vector<Mark> marks(200);
  marks[7].fail = true;
  int answered = 0;
  auto server = start(where());
  CHECK(server.call_all(marks, [&](const auto& done) { answered += !!done; }) == status::failed);
  CHECK(answered == 199);
}

TEST_CASE("a range reports a fault, during it and after it", "[host][gpu][fatal]") {
  auto server = start(where(), {.depth = 64, .timeout = 30s});
  auto lane = server.open_channel();
  int faulted = 0;
  const auto count = [&](const auto& done) { faulted += done.status() == status::faulted; };
  CHECK(lane.call_all(std::vector<Crash>(100), count) == status::faulted);
  CHECK(faulted == 64);
  CHECK(lane.call_all(std::vector<Echo>(100), count) == status::faulted);
  CHECK(faulted == 64);
}

TEST_CASE("a range times out behind a stuck handler and leaves the channel clean", "[host][gpu]") {
  auto server = start(where(), {.depth = 4});
  gate held{where()};
  auto lane = server.open_channel();
  const std::vector<Wait> waits(GENERATE(2, 100), held.request());
  const auto never = [](const auto&) { FAIL("a completion"); };
  CHECK(lane.call_all(waits, never, 5ms) == status::timed_out);
  CHECK(lane.in_flight() == 0);
  held.open();
  int answered = 0;
  CHECK(lane.call_all(std::vector<Echo>(10),
                      [&](const auto& done) { answered += *done == plus_one({}); }) == status::ok);
  CHECK(answered == 10);
}

TEST_CASE("a range leaves other completions alone, and survives its visitor", "[host][gpu]") {
  auto server = start(where(), {.channels = 1});
  auto lane = server.open_channel();
  const std::vector<Echo> echoes(100);
  const auto leave = [&](const auto&) {
    CHECK(lane.submit(Echo{}) == status::stopped);
    throw std::out_of_range{"enough"};
  };
  REQUIRE(lane.submit(Echo{}, 9) == status::ok);
  CHECK(lane.call_all(echoes, leave) == status::full);
  CHECK(lane.drain([](const auto& done) { CHECK(done.tag() == 9); }) == status::ok);

  CHECK_THROWS_AS(lane.call_all(echoes, leave), std::out_of_range);
  CHECK(lane.in_flight() == 0);
  CHECK(lane.call(Echo{}));
  lane = {};
  CHECK_THROWS_AS(server.call_all(echoes, leave), std::out_of_range);
  CHECK(server.call(Echo{}));
}

}  // namespace test
