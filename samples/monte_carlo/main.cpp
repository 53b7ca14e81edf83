// Prices an option as its quote moves: one request wakes the whole grid, which reduces to one sum.

#include <cmath>
#include <cstdio>
#include <numbers>

#include "../sample.hpp"
#include "option.hpp"

namespace {

/// Black and Scholes's closed form.
double exact_price(const Price& option) {
  const auto normal_share = [](double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; };
  const double spread = option.volatility * std::sqrt(double{option.years});
  const double discounted_strike = option.strike * std::exp(-double{option.rate} * option.years);
  const double d = std::log(option.spot / discounted_strike) / spread + spread / 2;
  return option.spot * normal_share(d) - discounted_strike * normal_share(d - spread);
}

/// Within seven standard errors, which chance does not exceed.
bool is_right(const Price& option, Sums sums) {
  const double mean = double{sums.payoffs} / option.paths;
  const double variance = double{sums.squares} / option.paths - mean * mean;
  return std::abs(mean - exact_price(option)) < 7 * std::sqrt(variance / option.paths);
}

template <class Pricer>
void measure(vigil::sampler& round, std::uint32_t paths, Pricer price) {
  for (std::uint32_t tick = 0; round.more(); ++tick) {
    const Price option{100 + static_cast<float>(tick % 20), 100, 0.03F, 0.25F, 1, paths, tick};
    vigil::sampler::check(is_right(option, round.time([&] { return price(option); })));
  }
}

vigil::runtime<Price> start_for(vigil::device where, std::uint32_t paths,
                                vigil::handler_clock* clock) {
  if (paths <= cluster_paths) return start_cluster_pricer(where, clock);
  return start_pricer(where, clock, sample::on_every_sm(where));
}

/// Returns whether Vigil beat the CPU.
bool compare_at(vigil::device where, std::uint32_t paths) {
  std::printf("\n%u paths\n", paths);
  vigil::sampling plan = sample::plan(where);
  plan.round_time = std::chrono::milliseconds{40};
  vigil::contest contest{plan};
  contest.add("vigil", [&](vigil::sampler& round) {
    const auto pricer = start_for(where, paths, nullptr);
    measure(round, paths, [&](const Price& option) { return pricer.call(option).value(); });
  });
  auto parts = vigil::buffer<Sums>::mapped(where, 512);
  if (where.is_cuda()) {
    contest.add("launch", [&](vigil::sampler& round) {
      measure(round, paths,
              [&](const Price& option) { return price_by_launch(option, parts.view()); });
    });
  }
  for (const bool all_cores : {false, true}) {
    contest.add("cpu", [=](vigil::sampler& round) {
      measure(round, paths, [=](const Price& option) { return price_on_cpu(option, all_cores); });
    });
  }
  const auto methods = sample::run_and_print(contest);

  vigil::handler_clock clock{where};
  const auto pricer = start_for(where, paths, &clock);
  vigil::sampler round{plan};
  measure(round, paths, [&](const Price& option) { return pricer.call(option).value(); });
  std::printf("Inside the handler: %s.\n", to_string(clock.read(pricer.stats())).c_str());
  return methods.front().p50_us < methods.back().p50_us;
}

}  // namespace

int main() try {
  const vigil::device where = sample::choose_device("Monte Carlo price of a call option");
  std::uint32_t wins_from = 0;
  for (const std::uint32_t paths :
       {1 << 10, 1 << 11, 1 << 12, 1 << 13, 1 << 15, 1 << 18, 1 << 22}) {
    if (!where.is_cuda() && paths > 1 << 12) break;
    if (!compare_at(where, paths)) {
      wins_from = 0;
    } else if (wins_from == 0) {
      wins_from = paths;
    }
  }
  if (wins_from == 0) {
    std::printf("\nThe CPU wins at the largest size tried.\n");
  } else {
    std::printf("\nvigil beats the CPU from %u paths on.\n", wins_from);
  }
} catch (const vigil::error& refusal) {
  return sample::report(refusal);
}
