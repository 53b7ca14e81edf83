#pragma once

// Times round trips fairly. Link vigil::measure.

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>
#include <vigil/error.hpp>

namespace vigil {

struct sampling {
  /// Methods take turns this many times, so that drift hits all alike.
  unsigned rounds = 5;
  /// A round ends at this many samples or after this long, whichever comes first.
  std::size_t round_samples = 4000;
  std::chrono::nanoseconds round_time = std::chrono::milliseconds{200};
  /// A random pause of up to this before each sample keeps it from locking to a poll's phase.
  std::chrono::nanoseconds max_pause = std::chrono::microseconds{4};
  /// If set, samples fall due at this interval instead, and count from when they were due.
  std::chrono::nanoseconds interval{};
  /// Once this is true, the run ends with what it has.
  const std::atomic<bool>* cancelled = nullptr;
  /// Called between rounds, with the share of them that is done.
  std::function<void(double)> on_progress{};
  /// Added to the random pause, for a method that has work to do between samples.
  std::chrono::nanoseconds min_pause{};
};

/// Takes one method's samples for one round.
class sampler {
 public:
  explicit sampler(sampling plan, unsigned seed = 1);

  /// Whether the round wants another sample.
  [[nodiscard]] bool more();

  /// Takes one sample of `work` on the host's clock, and returns what `work` returns.
  template <class Work>
  decltype(auto) time(Work&& work) {
    const stopwatch running{*this, wait_until_due()};
    return work();
  }

  /// Adds a sample that was timed some other way.
  void record(double microseconds) { samples_.push_back(microseconds); }

  /// Runs `body` on that many threads at once, each with a sampler that adds to this one.
  void in_threads(unsigned threads, const std::function<void(sampler&)>& body);

  /// Throws `vigil::error` unless the answer was right: a wrong one has no speed.
  static void check(bool right);

  [[nodiscard]] std::span<const double> samples() const { return samples_; }
  /// From the first `more` to the last.
  [[nodiscard]] std::chrono::duration<double> elapsed() const { return ended_ - began_; }

 private:
  using clock = std::chrono::steady_clock;

  struct stopwatch {
    sampler& owner;
    clock::time_point began;
    ~stopwatch() {
      std::atomic_signal_fence(std::memory_order_seq_cst);
      const clock::time_point ended = clock::now();
      owner.record(std::chrono::duration<double, std::micro>{ended - began}.count());
    }
  };

  clock::time_point wait_until_due();

  sampling plan_;
  std::minstd_rand random_;
  std::vector<double> samples_;
  clock::time_point began_{};
  clock::time_point ended_{};
};

/// One method's samples from all rounds, in microseconds. None is discarded.
struct latency {
  std::string method;
  std::size_t samples = 0;
  double first_us = 0;  ///< The cold first call.
  double min_us = 0;
  double p50_us = 0;
  double p99_us = 0;
  double p999_us = 0;
  double max_us = 0;
  /// From the 10th to the 90th percentile of the rounds' medians, as a share of `p50_us`.
  double spread = 0;
  double samples_per_s = 0;
  /// Pairs of a quantile and its latency, for drawing the tail.
  std::vector<std::pair<double, double>> tail;
  double p9999_us = 0;  ///< The same as `max_us` with fewer than 10,000 samples.
};

/// Empty rounds are ignored.
[[nodiscard]] latency summarise(std::string method, std::span<const sampler> rounds);

/// Measures several ways of doing the same work against each other.
class contest {
 public:
  /// Sets the method up, loops while `more()`, and tears it down, so that nothing of it disturbs
  /// the next.
  using round = std::function<void(sampler&)>;

  /// Throws `vigil::error` for a plan without rounds or samples.
  explicit contest(sampling plan = {});

  /// Entries of the same name are variants of one method, of which the fastest is reported.
  void add(std::string method, round body) {
    entries_.emplace_back(std::move(method), std::move(body));
  }

  /// In the order in which the methods were added.
  [[nodiscard]] std::vector<latency> run() const;

 private:
  sampling plan_;
  std::vector<std::pair<std::string, round>> entries_;
};

/// A table that compares each method with the first, and says in words which ones beat it.
[[nodiscard]] std::string latency_table(std::span<const latency> methods);

}  // namespace vigil
