#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "runtime/spinning_line.hpp"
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

TEST_CASE("threads that wait long for a channel get it in order, or give up in time",
          "[host][gpu]") {
  auto server = start(where(), {.channels = 1, .timeout = 60s});
  auto counter = vigil::buffer<std::uint64_t>::mapped(where(), 1);
  gate held{where()};
  const std::jthread holder{[&] { static_cast<void>(server.call(held.request())); }};
  REQUIRE(held.reached());

  std::vector<std::future<vigil::result<std::uint64_t>>> calls;
  for (int i = 0; i < 9; ++i) {
    calls.push_back(std::async(std::launch::async, [&, i] {
      return server.call(Count{counter.view()}, i % 3 == 0 ? 100ms : 60s);
    }));
    std::this_thread::sleep_for(40ms);
  }
  for (std::size_t i = 0; i < calls.size(); i += 3) CHECK(calls[i].get().status() == status::full);
  held.open();
  std::uint64_t turn = 0;
  for (auto& call : calls) {
    if (call.valid()) CHECK(*call.get() == ++turn);
  }
}

TEST_CASE("threads that spin for a channel keep their order when others leave", "[host]") {
  vigil::detail::spinning_line line{3};
  auto* first = line.join(3);
  auto* second = line.join(3);
  CHECK(line.join(2) == nullptr);
  line.leave(*first);
  auto* third = line.join(3);
  CHECK(line.is_front(*second));
  CHECK(!line.is_front(*third));
  line.leave(*second);
  CHECK(line.is_front(*third));
  line.leave(*third);
  CHECK(line.is_empty());
}

TEST_CASE("a stop ends the wait of every thread for a channel", "[host][gpu]") {
  auto server = start(where(), {.channels = 1, .timeout = 1h});
  gate held{where()};
  const std::jthread holder{[&] { static_cast<void>(server.call(held.request(true))); }};
  REQUIRE(held.reached());
  std::vector<std::future<status>> calls(8);
  for (auto& call : calls)
    call = std::async(std::launch::async, [&] { return server.call(Echo{}).status(); });
  std::this_thread::sleep_for(50ms);
  CHECK(server.stop() == status::ok);
  for (auto& call : calls) CHECK(call.get() == status::stopped);
}

TEST_CASE("a stuck handler holds up no other channel", "[host][gpu]") {
  auto server = start(where(), {.channels = 2});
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
