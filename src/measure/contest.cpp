#include <algorithm>
#include <cmath>
#include <thread>
#include <vigil/measure.hpp>

#include "os/fail.hpp"

namespace vigil {
namespace {

/// The nearest-rank quantile, which is always a real sample.
double quantile(const std::vector<double>& sorted, double share) {
  const auto rank =
      static_cast<std::size_t>(std::ceil(share * static_cast<double>(sorted.size()) - 1e-9));
  return sorted[std::clamp<std::size_t>(rank, 1, sorted.size()) - 1];
}

}  // namespace

latency summarise(std::string method, std::span<const sampler> rounds) {
  latency summary;
  summary.method = std::move(method);
  std::vector<double> all;
  std::vector<double> medians;
  double seconds = 0;
  for (const sampler& round : rounds) {
    if (round.samples().empty()) continue;
    std::vector<double> sorted(round.samples().begin(), round.samples().end());
    all.insert(all.end(), sorted.begin(), sorted.end());
    std::ranges::sort(sorted);
    medians.push_back(quantile(sorted, 0.5));
    seconds += round.elapsed().count();
  }
  if (all.empty()) return summary;

  summary.samples = all.size();
  summary.first_us = all.front();
  std::ranges::sort(all);
  std::ranges::sort(medians);
  summary.min_us = all.front();
  summary.p50_us = quantile(all, 0.5);
  summary.p99_us = quantile(all, 0.99);
  summary.p999_us = quantile(all, 0.999);
  summary.p9999_us = quantile(all, 0.9999);
  summary.max_us = all.back();
  if (summary.p50_us > 0) {
    summary.spread = (quantile(medians, 0.9) - quantile(medians, 0.1)) / summary.p50_us;
  }
  if (seconds > 0) summary.samples_per_s = static_cast<double>(all.size()) / seconds;
  // Each point leaves half as many samples above it as the last.
  for (std::size_t halvings = 0; all.size() >> halvings > 0; ++halvings) {
    const double share = 1 - std::ldexp(1.0, -static_cast<int>(halvings));
    summary.tail.emplace_back(share, quantile(all, share));
  }
  return summary;
}

contest::contest(sampling plan) : plan_(std::move(plan)) {
  const std::chrono::nanoseconds zero{};
  if (plan_.rounds == 0 || plan_.round_samples == 0 || plan_.round_time <= zero ||
      plan_.max_pause < zero || plan_.min_pause < zero) {
    detail::fail(
        "sampling needs positive rounds, round_samples and round_time, and pauses that are not "
        "negative");
  }
}

std::vector<latency> contest::run() const {
  std::vector<std::vector<sampler>> rounds(entries_.size());
  const std::size_t turns = plan_.rounds * entries_.size();
  for (std::size_t turn = 0; turn < turns; ++turn) {
    if (plan_.cancelled != nullptr && *plan_.cancelled) break;
    if (plan_.on_progress)
      plan_.on_progress(static_cast<double>(turn) / static_cast<double>(turns));
    // The last method's memory is freed in the background, which must not fall into this round.
    std::this_thread::sleep_for(std::chrono::milliseconds{3});
    const std::size_t entry = turn % entries_.size();
    entries_[entry].second(rounds[entry].emplace_back(plan_, static_cast<unsigned>(turn + 1)));
  }

  std::vector<latency> methods;
  for (std::size_t entry = 0; entry < entries_.size(); ++entry) {
    latency summary = summarise(entries_[entry].first, rounds[entry]);
    if (summary.samples == 0) continue;
    const auto rival = std::ranges::find(methods, summary.method, &latency::method);
    if (rival == methods.end()) {
      methods.push_back(std::move(summary));
    } else if (summary.p50_us < rival->p50_us) {
      *rival = std::move(summary);
    }
  }
  return methods;
}

}  // namespace vigil
