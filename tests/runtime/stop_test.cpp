#include <iostream>
#include <vector>

#include "support/fixtures.hpp"

namespace test {
namespace {

void check_crash(bool out_of_bounds, const std::string& cause) {
  auto server = start(where());
  auto crashing = server.open_channel();
  gate held{where()};
  auto waited = status::ok;
  std::jthread waiter{[&] { waited = server.call(held.request(), 30s).status(); }};
  REQUIRE(held.reached());

  std::vector<status> endings;
  const auto noticed = time_of([&] {
    REQUIRE(crashing.submit(Crash{out_of_bounds}) == status::ok);
    if (crashing.submit(Echo{}) != status::ok) endings.push_back(status::faulted);
    REQUIRE(crashing.drain([&](const auto& done) { endings.push_back(done.status()); }, 30s) ==
            status::ok);
    waiter.join();
  });
  std::cout << "every waiter knew after " << noticed.count() << " ms\n" << server.fault() << '\n';

  CHECK(waited == status::faulted);
  CHECK(endings == std::vector{status::faulted, status::faulted});
  CHECK(server.call(Echo{}).status() == status::faulted);
  CHECK_THAT(server.fault(), ContainsSubstring(cause) && ContainsSubstring("test::Crash") &&
                                 ContainsSubstring("test::Wait"));
  held.open();
  CHECK(server.stop() == status::faulted);
}

}  // namespace

TEST_CASE("stop racing with submit completes each accepted request once", "[host][gpu]") {
  for (int round = 0; round < 30; ++round) {
    auto server = start(where(), {.channels = 1});
    auto counter = vigil::buffer<std::uint64_t>::mapped(where(), 1);
    auto lane = server.open_channel();
    auto stopped = status::full;
    std::jthread stopper{[&] {
      std::this_thread::sleep_for(round * 100us);
      stopped = server.stop();
    }};

    std::uint64_t accepted = 0;
    std::uint64_t completed = 0;
    std::uint64_t ran = 0;
    const auto count = [&](const auto& done) {
      REQUIRE(done.tag() == completed++);
      REQUIRE((done ? ++ran == completed : done.status() == status::stopped));
    };
    for (status sent = status::ok; sent != status::stopped; lane.poll(count)) {
      sent = lane.submit(Count{counter.view()}, accepted);
      accepted += sent == status::ok;
    }
    REQUIRE(lane.drain(count) == status::ok);
    stopper.join();
    CHECK(stopped == status::ok);
    CHECK(completed == accepted);
    CHECK(counter.span()[0] == ran);
  }
}

TEST_CASE("a long handler sees the stop and what waits behind it never runs", "[host][gpu]") {
  auto server = start(where());
  gate held{where()};
  auto lane = server.open_channel();
  REQUIRE(lane.submit(held.request(true)) == status::ok);
  REQUIRE(lane.submit(Echo{}) == status::ok);
  REQUIRE(held.reached());
  std::this_thread::sleep_for(2ms);
  CHECK(server.stop() == status::ok);
  CHECK(server.stop() == status::ok);
  CHECK(lane.poll(vigil::overloaded{
            [](const vigil::completion<Wait>& done) { CHECK(*done); },
            [](const auto& done) { CHECK(done.status() == status::stopped); }}) == 2);
  CHECK(server.fault().empty());
}

TEST_CASE("the destructor raises the stop and runs what was accepted", "[host][gpu]") {
  auto counter = vigil::buffer<std::uint64_t>::mapped(where(), 1);
  gate shut{where()};
  {
    auto server = start(where(), {.lease = 200us});
    auto lane = server.open_channel();
    REQUIRE(lane.submit(shut.request(true)) == status::ok);
    for (int i = 0; i < 30; ++i) {
      REQUIRE(lane.submit(Spin{300'000}) == status::ok);
      REQUIRE(lane.submit(Count{counter.view()}) == status::ok);
    }
  }
  CHECK(counter.span()[0] == 30);
}

TEST_CASE("the destructor gives up on accepted requests at its timeout", "[host][gpu]") {
  auto warm = start(where());  // So that the short timeout need not cover CUDA's start.
  // Small rings are made within that timeout even under a sanitizer on a busy machine.
  auto server = start(where(), {.channels = 1, .depth = 2, .setup_timeout = 1s});
  gate held{where()};
  auto lane = server.open_channel();
  REQUIRE(lane.submit(held.request()) == status::ok);
  server = {};
  CHECK(lane.poll([](const auto& done) { CHECK(done.status() == status::faulted); }) == 1);
}

TEST_CASE("the destructor stops a backlog that is too long for its timeout", "[host][gpu]") {
  auto warm = start(where());
  auto server = start(where(), {.channels = 1, .depth = 64, .setup_timeout = 2s});
  auto lane = server.open_channel();
  for (int i = 0; i < 64; ++i) REQUIRE(lane.submit(Spin{50'000'000}) == status::ok);
  server = {};
  int stopped = 0;
  CHECK(lane.poll([&](const auto& done) { stopped += done.status() == status::stopped; }) == 64);
  CHECK(stopped > 0);
}

TEST_CASE("stop keeps its deadline and names the handler that is stuck", "[host][gpu]") {
  auto server = start(where());
  gate held{where()};
  const auto other = server.open_channel();
  auto lane = server.open_channel();
  REQUIRE(lane.call(Echo{}));
  REQUIRE(lane.submit(held.request()) == status::ok);
  REQUIRE(held.reached());
  CHECK(lane.call(Echo{}, 1ms).status() == status::timed_out);

  CHECK(time_of([&] { CHECK(server.stop(20ms) == status::timed_out); }) < 5s);
  CHECK_THAT(server.fault(), ContainsSubstring("channel 1, request 2 (test::Wait) and 1 more"));
  CHECK(lane.poll([](const auto& done) { CHECK(done.status() == status::faulted); }) == 1);
  CHECK(time_of([&] { server = {}; }) < 5s);

  // The handler now writes its reply to memory that nothing but its keeper owns.
  lane = {};
  held.open();
  CHECK(start(where()).call(Echo{}));
}

TEST_CASE("a second stop says when the stuck handler has returned", "[host][gpu]") {
  auto server = start(where());
  gate held{where()};
  REQUIRE(server.call(held.request(), 1ms).status() == status::timed_out);
  REQUIRE(held.reached());
  CHECK(server.stop(1ms) == status::timed_out);
  CHECK(server.stop(1ms) == status::timed_out);
  held.open();
  CHECK(server.stop() == status::faulted);
}

// A fault spoils CUDA for the rest of the process, so each of these needs one of its own.
TEST_CASE("a handler that traps faults every waiter", "[host][gpu][fatal]") {
  check_crash(false, where().is_cuda() ? "cudaError" : "crashed on purpose");
}

TEST_CASE("a handler that reads out of bounds faults every waiter", "[gpu][fatal]") {
  static_cast<void>(gpu());
  check_crash(true, "cudaErrorIllegalAddress");
}

}  // namespace test
