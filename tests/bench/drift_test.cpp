#include <catch2/catch_approx.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <functional>
#include <random>
#include <vector>

#include "../support/fixtures.hpp"
#include "report/drift_verdict.hpp"

namespace test {
namespace {

using bench::drift_cause;
using bench::drift_window;

/// Thirty seconds at 2 µs, with noise and stray slow windows, as `change` alters them.
bench::drift_verdict judge(unsigned seed, double noise,
                           const std::function<void(drift_window&)>& change) {
  std::mt19937 random{seed};
  std::normal_distribution<double> wobble{0, noise};
  std::vector<drift_window> windows;
  for (int i = 0; i < 120; ++i) {
    const double stray = i % 37 == 20 ? 3 : 1;
    drift_window& window = windows.emplace_back(drift_window{
        i / 4.0, 2 * stray * std::exp(wobble(random)), {1980, 3200, 120, 40, bench::throttling{}}});
    change(window);
  }
  return bench::judge_drift(windows);
}

}  // namespace

TEST_CASE("the drift verdict is right on seeded series", "[host]") {
  const unsigned seed = GENERATE(range(0U, 25U));
  CAPTURE(seed);
  const auto unchanged = [](drift_window&) {};
  CHECK(judge(seed, 0.005, unchanged).cause == drift_cause::steady);
  CHECK(judge(seed, 0.1, unchanged).cause == drift_cause::steady);

  const auto capped = judge(seed, 0.02, [](drift_window& window) {
    if (window.seconds < 12) return;
    window.p50_us *= 1.3;
    window.gpu = {1400, 3200, 700, 60, bench::throttling{.power = true}};
  });
  CHECK(capped.cause == drift_cause::power_cap);
  CHECK(capped.began_s == Catch::Approx(12).margin(1));
  CHECK(capped.slowdown == Catch::Approx(0.3).margin(0.05));
  CHECK_THAT(capped.words, ContainsSubstring("SM clock 1980 -> 1400 MHz"));

  const auto hot = judge(seed, 0.02, [](drift_window& window) {
    if (window.seconds < 15) return;
    const double slowdown = 1 + (window.seconds - 15) / 20;
    window.p50_us *= slowdown;
    window.gpu = {1980 / slowdown, 3200, 400, 90, bench::throttling{.thermal = true}};
  });
  CHECK(hot.cause == drift_cause::thermal);
  CHECK(hot.began_s == Catch::Approx(16).margin(2));

  const auto crowded = judge(seed, 0.02, [](drift_window& window) {
    if (window.seconds >= 8 && window.seconds < 20) window.p50_us *= 1.8;
  });
  CHECK(crowded.cause == drift_cause::steady_clocks);
  CHECK_THAT(crowded.words, ContainsSubstring("until"));

  const auto capped_later = judge(seed, 0.005, [](drift_window& window) {
    if (window.seconds >= 6) window.p50_us *= 1.1;
    if (window.seconds >= 12) window.gpu = {1500, 3200, 700, 60, bench::throttling{.power = true}};
  });
  CHECK(capped_later.cause == drift_cause::steady_clocks);
  CHECK_THAT(capped_later.words, ContainsSubstring("At 12.0 s: The GPU reached its power cap"));

  const auto blind = judge(seed, 0.02, [](drift_window& window) {
    window.gpu = {};
    if (window.seconds >= 8) window.p50_us *= 1.2;
  });
  CHECK(blind.cause == drift_cause::no_telemetry);
}

TEST_CASE("a few windows are too short for a verdict", "[host]") {
  CHECK(bench::judge_drift({}).cause == drift_cause::too_short);
}

}  // namespace test
