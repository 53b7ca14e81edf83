#include <catch2/catch_approx.hpp>
#include <string>
#include <vigil/measure.hpp>

#include "support/fixtures.hpp"

namespace test {

TEST_CASE("a summary keeps every sample", "[host]") {
  vigil::contest contest{{.rounds = 2}};
  contest.add("ramp", [next = 1000](vigil::sampler& round) mutable {
    for (int i = 0; i < 500; ++i) round.record(next--);
  });
  const vigil::latency ramp = contest.run().at(0);
  CHECK(ramp.samples == 1000);
  CHECK(ramp.first_us == 1000);
  CHECK(ramp.min_us == 1);
  CHECK(ramp.p50_us == 500);
  CHECK(ramp.p99_us == 990);
  CHECK(ramp.p999_us == 999);
  CHECK(ramp.max_us == 1000);
  CHECK(ramp.spread == 1);
  CHECK(ramp.tail.at(2) == std::pair{0.75, 750.0});
}

TEST_CASE("p99.99 leaves out one sample in ten thousand", "[host]") {
  vigil::sampler round{{}};
  for (int i = 1; i <= 20'000; ++i) round.record(i);
  CHECK(vigil::summarise("ramp", {&round, 1}).p9999_us == 19'998);
}

TEST_CASE("methods take turns and the fastest variant stands for its method", "[host]") {
  std::string order;
  vigil::contest contest{{.rounds = 2}};
  const auto add = [&](const char* name, double microseconds) {
    contest.add(name, [=, &order](vigil::sampler& round) {
      order += name;
      round.record(microseconds);
    });
  };
  add("a", 4);
  add("b", 9);
  add("b", 2);
  const auto methods = contest.run();
  CHECK(order == "abbabb");
  REQUIRE(methods.size() == 2);
  CHECK(methods[1].p50_us == 2);
  CHECK_THAT(vigil::latency_table(methods), ContainsSubstring("b wins: it is 2.00× as fast as a"));
}

TEST_CASE("paced samples count from when they were due", "[host]") {
  vigil::sampler round{{.round_samples = 3, .round_time = 1h, .interval = 1us}};
  while (round.more()) round.time([] { std::this_thread::sleep_for(2ms); });
  CHECK(round.samples().back() > 5990);
}

TEST_CASE("a cancelled contest keeps what it has, and a wrong answer ends one", "[host]") {
  std::atomic<bool> cancelled{false};
  vigil::contest contest{{.round_time = 1h, .cancelled = &cancelled}};
  contest.add("first", [&](vigil::sampler& round) {
    while (round.more()) round.time([&] { cancelled = round.samples().size() == 6; });
  });
  contest.add("second", [](vigil::sampler&) { vigil::sampler::check(false); });
  CHECK(contest.run().at(0).samples == 7);
  CHECK_THROWS_AS(vigil::sampler::check(false), vigil::error);
  CHECK_THROWS_WITH(vigil::contest{{.rounds = 0}}, ContainsSubstring("rounds"));
}

TEST_CASE("threads pool their samples", "[host]") {
  vigil::sampler round{{.round_samples = 10, .round_time = 1h}};
  round.in_threads(3, [](vigil::sampler& own) {
    while (own.more()) own.time([] {});
  });
  CHECK(round.samples().size() == 30);
}

TEST_CASE("a timed handler reports the time inside it", "[host][gpu]") {
  vigil::handler_clock clock{where()};
  auto server = start_timed(where(), clock);
  constexpr int calls = 200;
  const auto outside = time_of([&] {
    for (int i = 0; i < calls; ++i) REQUIRE(server.call(Spin{300'000}));
  });
  const vigil::handler_time inside = clock.read(server.stats());
  // The SM's clock may change a little between the requests and its measurement.
  CHECK(inside.max_us > 0.8 * 300);
  CHECK(inside.sum_us < 1.2 * outside / 1.0us / calls);
  CHECK(inside.sum_us == Catch::Approx(inside.max_us));
}

}  // namespace test
