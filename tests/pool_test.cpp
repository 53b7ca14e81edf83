#include <atomic>
#include <thread>
#include <vector>

#include "support/fixtures.hpp"

namespace test {

TEST_CASE("more threads than channels or cores share the pool", "[host][gpu]") {
  auto server = start(where(), {.channels = 3, .timeout = 60s, .wait = vigil::wait_policy::yield});
  std::atomic<std::uint64_t> right{0};
  constexpr std::uint64_t waves = 4;
  constexpr std::uint64_t threads = 40;
  constexpr std::uint64_t calls = 100;
  for (std::uint64_t wave = 0; wave < waves; ++wave) {
    std::vector<std::jthread> callers;
    callers.reserve(threads);
    for (std::uint64_t thread = 0; thread < threads; ++thread) {
      callers.emplace_back([&, first = (wave * threads + thread) * calls] {
        for (std::uint64_t seed = first; seed < first + calls; ++seed) {
          const auto reply = server.call(Echo{pattern(seed)});
          right += reply && *reply == plus_one(pattern(seed));
        }
      });
    }
  }
  CHECK(right == waves * threads * calls);
}

TEST_CASE("with every channel open a call is refused at once", "[host][gpu]") {
  auto server = start(where(), {.channels = 2, .timeout = 1h, .setup_timeout = 1h});
  auto first = server.open_channel();
  auto second = server.open_channel();
  CHECK(server.call(Echo{}).status() == status::full);
  CHECK_THROWS_WITH(server.open_channel(), ContainsSubstring("options::channels"));
  second = {};
  CHECK(server.call(Echo{}));
}

TEST_CASE("with overtime a stuck handler holds up no other channel", "[host][gpu]") {
  auto server = start(where(), {.channels = 2, .overtime = true});
  gate held{where()};
  REQUIRE(server.call(held.request(), 1ms).status() == status::timed_out);
  REQUIRE(held.reached());
  // This lasts many leases.
  std::atomic<int> answered{0};
  const auto call_repeatedly = [&] {
    for (int i = 0; i < 50; ++i) answered += static_cast<bool>(server.call(Spin{300'000}));
  };
  std::jthread rival{call_repeatedly};
  call_repeatedly();
  rival.join();
  CHECK(answered == 100);
}

TEST_CASE("threads that call without a break share one channel", "[host][gpu]") {
  auto server = start(where(), {.channels = 1, .timeout = 60s, .wait = vigil::wait_policy::yield});
  constexpr int threads = 8;
  std::atomic<int> satisfied{0};
  std::atomic<int> refused{0};
  {
    std::vector<std::jthread> callers(threads);
    for (std::jthread& caller : callers) {
      caller = std::jthread{[&] {
        for (int calls = 1; satisfied < threads && refused == 0; ++calls) {
          refused += !server.call(Echo{});
          satisfied += calls == 1000;
        }
      }};
    }
  }
  CHECK(refused == 0);
}

}  // namespace test
