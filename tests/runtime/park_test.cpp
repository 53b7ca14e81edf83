#include <catch2/generators/catch_generators.hpp>
#include <random>

#include "support/fixtures.hpp"
#include "support/wide_requests.hpp"

namespace test {
namespace {

template <class Server>
bool parks(const Server& server) {
  return eventually([&] {
    const std::uint64_t before = server.stats().handovers;
    std::this_thread::sleep_for(50ms);
    return server.stats().handovers == before;
  });
}

}  // namespace

TEST_CASE("an idle runtime parks, and wakes with its state", "[host][gpu]") {
  const unsigned blocks = GENERATE(5, 16, 40);
  auto server = start_wide(where(), blocks, {.park_after = 5ms});
  for (std::uint64_t step = 6; step < 9; ++step) {
    CHECK(server.call(WideStep{})->steps == step * blocks);
    REQUIRE(parks(server));
  }
  CHECK(server.stats().longest_gap < 45ms);
  CHECK(server.stop() == status::ok);
}

TEST_CASE("no request is lost as a runtime parks", "[host][gpu]") {
  auto counter = vigil::buffer<std::uint64_t>::mapped(where(), 1);
  auto server = start(where(), {.channels = 2, .lease = 200us, .park_after = 1us});
  auto lane = server.open_channel();
  std::minstd_rand random{1};
  for (std::uint64_t count = 1; count <= scaled(2000); ++count) {
    const auto due = std::chrono::steady_clock::now() + random() % 800 * 1us;
    while (std::chrono::steady_clock::now() < due) std::this_thread::yield();
    REQUIRE(*lane.call(Count{counter.view()}) == count);
  }
}

TEST_CASE("a parked runtime runs what nobody polls, takes a hold and ends", "[host][gpu]") {
  auto server = start(where(), {.park_after = 1ms});
  REQUIRE(parks(server));
  {
    gate held{where()};
    REQUIRE(server.open_channel().submit(held.request()) == status::ok);
    CHECK(held.reached());
  }
  REQUIRE(parks(server));
  CHECK_NOTHROW(server.hold_lease());
  REQUIRE(parks(server));
  server = {};
  CHECK(vigil::wait_until_freed(20s));
  CHECK_THROWS_WITH(start(where(), {.park_after = 0s}), ContainsSubstring("park_after"));
}

}  // namespace test
