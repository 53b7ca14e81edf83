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

TEST_CASE("a stuck handler holds up neither the pool nor the other channels", "[host][gpu]") {
  auto server = start(where(), {.channels = 2});
  gate held{where()};
  REQUIRE(server.call(held.request(), 1ms).status() == status::timed_out);
  REQUIRE(held.reached());
  // This lasts many leases.
  for (std::uint64_t i = 0; i < 50; ++i) {
    REQUIRE(*server.call(Echo{pattern(i)}) == plus_one(pattern(i)));
    std::this_thread::sleep_for(1ms);
  }
}

}  // namespace test
