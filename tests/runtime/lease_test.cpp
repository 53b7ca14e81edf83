#include <catch2/generators/catch_generators.hpp>

#include "../../bench/methods/keeper_stall.hpp"
#include "support/fixtures.hpp"

namespace test {
namespace {

bool hands_over(const runtime& server, std::uint64_t times) {
  const std::uint64_t before = server.stats().handovers;
  return eventually([&] { return server.stats().handovers >= before + times; });
}

bool is_held(const runtime& server) {
  // A hold that was paused needs a lease or two to take effect again.
  return eventually([&] {
    const std::uint64_t before = server.stats().handovers;
    std::this_thread::sleep_for(100ms);
    return server.stats().handovers == before;
  });
}

}  // namespace

TEST_CASE("handovers lose and repeat nothing", "[host][gpu]") {
  auto server = start(where(), {.lease = 200us,
                                .overtime = GENERATE(false, true),
                                .await_successor = GENERATE(false, true)});
  checked_traffic first{server, where()};
  checked_traffic second{server, where()};
  CHECK(hands_over(server, 500));
  CHECK_THAT(first.finish(), Catch::Matchers::Equals(""));
  CHECK_THAT(second.finish(), Catch::Matchers::Equals(""));
}

TEST_CASE("a hold ends handovers until its last guard is gone", "[host][gpu]") {
  auto server = start(where());
  checked_traffic traffic{server, where()};
  for (int round = 0; round < 3; ++round) {
    auto outer = server.hold_lease();
    const std::uint64_t handovers = server.stats().handovers;
    {
      const auto inner = server.hold_lease();
    }
    std::this_thread::sleep_for(30ms);
    CHECK(server.stats().handovers == handovers);
    outer = {};
    CHECK(hands_over(server, 3));
  }
  CHECK_THAT(traffic.finish(), Catch::Matchers::Equals(""));
}

TEST_CASE("a hold that follows another is in force when it returns", "[host][gpu]") {
  auto server = start(where(), {.channels = 2, .lease = 200us});
  int broken = 0;
  for (int round = 0; round < 400; ++round) {
    std::this_thread::sleep_for(round % 8 * 25us);
    const auto hold = server.hold_lease();
    const std::uint64_t handovers = server.stats().handovers;
    std::this_thread::sleep_for(1ms);
    broken += server.stats().handovers != handovers;
  }
  CHECK(broken == 0);
}

TEST_CASE("a hold does not keep a runtime from stopping", "[host][gpu]") {
  auto server = start(where());
  const auto hold = server.hold_lease();
  CHECK(server.stop() == status::ok);
  CHECK_THROWS_WITH(server.hold_lease(), ContainsSubstring("not running"));
}

TEST_CASE("under a display watchdog leases work and a hold is refused", "[host][gpu]") {
  auto server = start(where(), {}, {.display_watchdog = true});
  CHECK_THROWS_WITH(server.hold_lease(), ContainsSubstring("watchdog"));
  CHECK(hands_over(server, 3));
  CHECK(server.call(Echo{}));
}

TEST_CASE("a second runtime comes and goes", "[host][gpu][neighbours]") {
  auto server = start(where());
  checked_traffic traffic{server, where()};
  const auto come_and_go = [] {
    for (std::uint64_t i = 0; i < 3; ++i) {
      CHECK(*start(where()).call(Echo{pattern(i)}) == plus_one(pattern(i)));
    }
  };
  SECTION("beside a leased one") { come_and_go(); }
  SECTION("beside a held one") {
    if (where().is_cuda() && std::getenv("CUDA_LAUNCH_BLOCKING") != nullptr) {
      CHECK_THROWS_WITH(server.hold_lease(), ContainsSubstring("CUDA_LAUNCH_BLOCKING"));
    } else {
      const auto hold = server.hold_lease();
      come_and_go();
      CHECK(is_held(server));
    }
  }
  CHECK_THAT(traffic.finish(), Catch::Matchers::Equals(""));
}

TEST_CASE("a lease goes on without its keeper, but not for ever", "[host][gpu]") {
  auto server = start(where(), {.channels = 1});
  // A keeper that is stopped inside the driver, or inside the host back end's lock, holds up more.
  const auto try_stall = [&] {
    const vigil::stats before = server.stats();
    bool served = false;
    {
      const bench::keeper_stall stall;
      std::this_thread::sleep_for(30ms);
      served = static_cast<bool>(server.call(Echo{}, 100ms));
      std::this_thread::sleep_for(400ms);
      CHECK(server.call(Echo{}, 10ms).status() == status::timed_out);
    }
    return served &&
           eventually(
               [&] { return server.stats().gaps_without_keeper > before.gaps_without_keeper; }, 1s);
  };
  bool blames_keeper = false;
  for (int tries = 0; tries < 3 && !blames_keeper; ++tries) blames_keeper = try_stall();
  const vigil::stats after = server.stats();
  CAPTURE(after.gaps, after.gaps_without_keeper, after.gaps_in_driver);
  CHECK(blames_keeper);
  CHECK(server.stats().gaps > 0);
  CHECK(server.stats().longest_gap > 100ms);
}

TEST_CASE("stats measure the clock", "[gpu]") {
  auto server = start(gpu());
  CHECK(eventually([&] { return server.stats().sm_clock_mhz > 100; }));
  CHECK(server.stats().sm_clock_mhz < 5000);
}

}  // namespace test
