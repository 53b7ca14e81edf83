#include "variants.hpp"

#include <algorithm>

namespace bench {
namespace {

constexpr std::size_t most_kept = 2;

std::vector<const method_variant*> fastest_of(const std::vector<const method_variant*>& variants,
                                              vigil::sampling plan) {
  if (variants.size() <= most_kept) return variants;
  plan.rounds = 1;
  plan.round_time /= 2;
  vigil::contest trial{plan};
  // Under one name, the contest would report only the winner.
  for (std::size_t i = 0; i < variants.size(); ++i) trial.add(std::to_string(i), variants[i]->body);
  std::vector<vigil::latency> ranking = trial.run();
  std::ranges::sort(ranking, {}, &vigil::latency::p50_us);

  std::vector<const method_variant*> fastest(std::min(most_kept, ranking.size()));
  for (std::size_t i = 0; i < fastest.size(); ++i)
    fastest[i] = variants[std::stoul(ranking[i].method)];
  return fastest;
}

}  // namespace

std::vector<vigil::latency> measure_variants(const vigil::sampling& plan,
                                             const std::vector<method_variant>& variants) {
  vigil::contest contest{plan};
  for (const method_variant& first : variants) {
    std::vector<const method_variant*> alike;
    for (const method_variant& other : variants) {
      if (other.method == first.method) alike.push_back(&other);
    }
    if (alike[0] != &first) continue;
    for (const method_variant* kept : fastest_of(alike, plan))
      contest.add(kept->method, kept->body);
  }
  return contest.run();
}

}  // namespace bench
