#include "checked_traffic.hpp"

#include <chrono>

namespace test {

checked_traffic::checked_traffic(const runtime& server, vigil::device where)
    : lane_(server.open_channel()), counter_(vigil::buffer<std::uint64_t>::mapped(where, 1)) {
  complaint_ = run_round(0);
  thread_ = std::thread{[this] {
    // The last round begins after `finish` is called, so it comes after whatever was tested.
    for (bool last = false; !last && complaint_.empty();) {
      last = finishing_;
      complaint_ = run_round(++rounds_);
    }
  }};
}

std::string checked_traffic::finish() {
  finishing_ = true;
  if (thread_.joinable()) thread_.join();
  return complaint_;
}

template <class Work>
auto checked_traffic::timed(Work work) {
  const auto began = std::chrono::steady_clock::now();
  const auto outcome = work();
  const std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - began;
  if (took.count() > worst_us_) worst_us_ = took.count();
  return outcome;
}

std::string checked_traffic::run_round(std::uint64_t round) {
  const auto count = timed([&] { return lane_.call(Count{counter_.view()}); });
  if (!count) return "a count ended as " + std::string{to_string(count.status())};
  if (*count != round + 1 || counter_.span()[0] != round + 1) return "a count was lost or repeated";

  const auto echo = timed([&] { return lane_.call(Echo{pattern(round)}); });
  if (!echo || *echo != plus_one(pattern(round))) return "an echo went wrong";
  if (round % 16 == 0 &&
      timed([&] { return pipeline_echoes<OrderedEcho>(lane_, round, 40); }) != 40) {
    return "a pipelined echo went wrong";
  }
  return {};
}

}  // namespace test
