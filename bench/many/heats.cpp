#include "heats.hpp"

#include <algorithm>

namespace bench {
namespace {

constexpr std::size_t finalists = 2;

std::vector<const entrant*> fastest_of(const std::vector<const entrant*>& variants,
                                       vigil::sampling plan) {
  if (variants.size() <= finalists) return variants;
  plan.rounds = 1;
  plan.round_time /= 2;
  vigil::contest heat{plan};
  // Under one name, the contest would report only the winner.
  for (std::size_t i = 0; i < variants.size(); ++i) heat.add(std::to_string(i), variants[i]->body);
  std::vector<vigil::latency> ranking = heat.run();
  std::ranges::sort(ranking, {}, &vigil::latency::p50_us);

  std::vector<const entrant*> fastest(std::min(finalists, ranking.size()));
  for (std::size_t i = 0; i < fastest.size(); ++i)
    fastest[i] = variants[std::stoul(ranking[i].method)];
  return fastest;
}

}  // namespace

std::vector<vigil::latency> run_with_heats(const vigil::sampling& plan,
                                           const std::vector<entrant>& entrants) {
  vigil::contest contest{plan};
  for (const entrant& first : entrants) {
    std::vector<const entrant*> variants;
    for (const entrant& other : entrants) {
      if (other.method == first.method) variants.push_back(&other);
    }
    if (variants[0] != &first) continue;
    for (const entrant* finalist : fastest_of(variants, plan))
      contest.add(finalist->method, finalist->body);
  }
  return contest.run();
}

}  // namespace bench
