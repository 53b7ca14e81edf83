#include <algorithm>

#include "option.hpp"

namespace {

/// Short enough that a float sum loses nothing that matters.
constexpr std::uint32_t chunk = 256;

[[gnu::flatten]] Sums simulate_chunk(const Price option, std::uint32_t first) {
  float payoffs = 0;
  float squares = 0;
  const std::uint32_t end = std::min(first + chunk, option.paths);
  for (std::uint32_t path = first; path < end; ++path) {
    Sums one = option.simulate(path);
    payoffs += one.payoffs;
    squares += one.squares;
  }
  return {payoffs, squares};
}

}  // namespace

Sums price_on_cpu(const Price& option, bool all_cores) {
  double payoffs = 0;
  double squares = 0;
#pragma omp parallel for if (all_cores) reduction(+ : payoffs, squares)
  for (std::uint32_t first = 0; first < option.paths; first += chunk) {
    const Sums part = simulate_chunk(option, first);
    payoffs += part.payoffs;
    squares += part.squares;
  }
  return {static_cast<float>(payoffs), static_cast<float>(squares)};
}
