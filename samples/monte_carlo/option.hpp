#pragma once

#include <cmath>
#include <cstdint>
#include <vigil/handler_clock.hpp>
#include <vigil/vigil.hpp>

/// Of the discounted payoffs.
struct Sums {
  float payoffs = 0;
  float squares = 0;

  VIGIL_HOST_DEVICE Sums operator+(const Sums& other) const {
    return {payoffs + other.payoffs, squares + other.squares};
  }
};

/// A European call option under geometric Brownian motion.
struct Price {
  float spot, strike, rate, volatility, years;
  std::uint32_t paths;
  std::uint32_t seed;

  using response = Sums;
  static constexpr bool reply_only = true;
  static constexpr bool first_block_replies = true;

  /// A path's random numbers come from its number alone, so any thread can simulate it.
  [[nodiscard]] VIGIL_HOST_DEVICE Sums simulate(std::uint32_t path) const {
    const std::uint32_t counter = scramble(seed) + 2 * path;
    const float normal =
        sqrtf(-2 * logf(uniform(counter))) * cosf(6.2831853F * uniform(counter + 1));
    const float growth =
        (rate - volatility * volatility / 2) * years + volatility * sqrtf(years) * normal;
    const float payoff = fmaxf(spot * expf(growth) - strike, 0) * expf(-rate * years);
    return {payoff, payoff * payoff};
  }

  static VIGIL_HOST_DEVICE std::uint32_t scramble(std::uint32_t bits) {
    for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 16) * 0x9e3779b1U;
    return bits;
  }

  /// Strictly between 0 and 1.
  static VIGIL_HOST_DEVICE float uniform(std::uint32_t counter) {
    return (static_cast<float>(static_cast<int>(scramble(counter) >> 9)) + 0.5F) / (1 << 23);
  }
};

/// Up to so many paths, a cluster's faster reduction is worth more than all the other SMs.
inline constexpr std::uint32_t cluster_paths = 1 << 16;

vigil::runtime<Price> start_cluster_pricer(vigil::device where, vigil::handler_clock* clock);
vigil::runtime<Price> start_pricer(vigil::device where, vigil::handler_clock* clock,
                                   const vigil::options& settings);
/// `parts` is mapped memory for each block's sums.
Sums price_by_launch(const Price& option, vigil::view<Sums> parts);
Sums price_on_cpu(const Price& option, bool all_cores);
