#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <deque>
#include <random>

#include "support/fixtures.hpp"

namespace test {
namespace {

/// Drives one channel at random beside a reference: a count of the requests accepted, and a queue
/// of the completions owed. Every `Count` must answer with its own position among those accepted.
class random_walk {
 public:
  explicit random_walk(unsigned seed)
      : random_(seed),
        depth_(1U << seed % 6),
        server_(start(where(), {.channels = 1, .depth = depth_, .lease = 200us},
                      {.first_sequence = (1ULL << 32) - random_() % 500})),
        lane_(server_.open_channel()) {}

  void step() {
    const auto choice = random_() % 100;
    if (choice < 45) {
      submit(Count{counter_.view()}, true);
    } else if (choice < 55) {
      submit(Spin{random_() % 100'000}, false);
    } else if (choice < 75) {
      lane_.poll([&](const auto& done) { check(done); });
    } else if (choice < 93) {
      call(choice < 85 ? 20s : 0s);
    } else if (choice < 96) {
      lane_ = {};
      owed_.clear();
      lane_ = server_.open_channel();
    } else if (choice < 99) {
      drain();
    } else {
      hold_ = random_() % 2 == 0 ? server_.hold_lease() : vigil::lease_hold{};
    }
    REQUIRE(lane_.in_flight() == owed_.size());
  }

  void stop() {
    REQUIRE(server_.stop() == status::ok);
    stopped_ = true;
    CHECK(lane_.submit(Spin{}) == status::stopped);
    drain();
    CHECK(counter_.span()[0] <= counts_accepted_);
  }

 private:
  struct debt {
    std::uint64_t tag;
    std::uint64_t count;
  };

  template <class Request>
  void submit(const Request& request, bool counts) {
    const status sent = lane_.submit(request, ++tags_);
    if (sent == status::full) {
      // Abandoned requests take slots too, but they have all been discarded after an answered call.
      REQUIRE(accepted_since_idle_ >= depth_);
      return;
    }
    REQUIRE(sent == status::ok);
    ++accepted_since_idle_;
    owed_.push_back({tags_, counts ? ++counts_accepted_ : 0});
    REQUIRE(owed_.size() <= depth_);
  }

  void call(std::chrono::seconds timeout) {
    const auto reply = lane_.call(Count{counter_.view()}, timeout);
    if (reply.status() == status::full) {
      REQUIRE((timeout == 0s || !owed_.empty()));
      return;
    }
    ++counts_accepted_;
    ++accepted_since_idle_;
    if (timeout == 0s && reply.status() == status::timed_out) return;
    REQUIRE(*reply == counts_accepted_);
    if (owed_.empty()) accepted_since_idle_ = 0;
  }

  void drain() {
    REQUIRE(lane_.drain([&](const auto& done) { check(done); }) == status::ok);
    REQUIRE(owed_.empty());
  }

  template <class Request>
  void check(const vigil::completion<Request>& done) {
    REQUIRE_FALSE(owed_.empty());
    const debt expected = owed_.front();
    owed_.pop_front();
    REQUIRE(done.tag() == expected.tag);
    REQUIRE((done || (stopped_ && done.status() == status::stopped)));
    if constexpr (std::is_same_v<Request, Count>) {
      REQUIRE((done ? *done == expected.count : counter_.span()[0] < expected.count));
    }
  }

  std::mt19937 random_;
  unsigned depth_;
  vigil::buffer<std::uint64_t> counter_ = vigil::buffer<std::uint64_t>::mapped(where(), 1);
  runtime server_;
  channel lane_;
  vigil::lease_hold hold_;
  std::deque<debt> owed_;
  std::uint64_t tags_ = 0;
  std::uint64_t counts_accepted_ = 0;
  std::uint64_t accepted_since_idle_ = 0;
  bool stopped_ = false;
};

}  // namespace

TEST_CASE("random use of a channel agrees with a simple reference", "[host][gpu]") {
  const unsigned seed = GENERATE(range(0U, 24U));
  CAPTURE(seed);
  random_walk walk{seed};
  for (int i = 0; i < 1500; ++i) walk.step();
  walk.stop();
}

}  // namespace test
