#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <thread>

#include "requests.hpp"

namespace test {

/// Differs in every word from seed to seed.
inline words pattern(std::uint64_t seed) {
  words made{};
  for (std::size_t i = 0; i < made.size(); ++i) {
    made[i] = static_cast<std::uint32_t>(seed * 2654435761U + i * 40503U);
  }
  return made;
}

inline words plus_one(words in) {
  for (std::uint32_t& word : in) ++word;
  return in;
}

/// Pipelines `count` echoes, and returns how many came back right and in order.
template <class Request>
std::uint64_t pipeline_echoes(channel& lane, std::uint64_t first_seed, std::uint64_t count) {
  std::uint64_t right = 0;
  std::uint64_t next = first_seed;
  const auto check =
      vigil::overloaded{[&](const vigil::completion<Request>& done) {
                          right += done && done.tag() == next && *done == plus_one(pattern(next));
                          ++next;
                        },
                        [](const auto&) {}};
  for (std::uint64_t seed = first_seed; seed < first_seed + count;) {
    const vigil::status sent = lane.submit(Request{pattern(seed)}, seed);
    if (sent == vigil::status::ok) {
      ++seed;
    } else if (sent != vigil::status::full || lane.drain(check) != vigil::status::ok) {
      return right;
    }
  }
  return lane.drain(check) == vigil::status::ok ? right : 0;
}

/// Keeps a channel busy from a thread of its own, and checks every answer.
class checked_traffic {
 public:
  checked_traffic(const runtime& server, vigil::device where);
  checked_traffic(const checked_traffic&) = delete;
  checked_traffic& operator=(const checked_traffic&) = delete;
  ~checked_traffic() { static_cast<void>(finish()); }

  [[nodiscard]] std::uint64_t rounds() const { return rounds_; }
  /// The slowest call or pipeline since this was last asked, among those that have ended.
  double take_worst_microseconds() { return worst_us_.exchange(0); }
  /// Returns what went wrong: nothing, if no request was lost, repeated or answered wrongly.
  [[nodiscard]] std::string finish();

 private:
  std::string run_round(std::uint64_t round);
  template <class Work>
  auto timed(Work work);

  channel lane_;
  vigil::buffer<std::uint64_t> counter_;
  std::atomic<bool> finishing_{false};
  std::atomic<std::uint64_t> rounds_{0};
  std::atomic<double> worst_us_{0};
  std::string complaint_;
  std::thread thread_;
};

}  // namespace test
