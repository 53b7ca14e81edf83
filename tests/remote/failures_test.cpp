#include <sys/socket.h>

#include <deque>
#include <vigil/detail/client/pipeline.hpp>

#include "support/remote_fixtures.hpp"

namespace test::remote_failures {

using namespace vigil::detail;

template <class Request>
constexpr std::uint32_t kind = kind_of<Request, TEST_TALLIES>;

/// Sends any bytes as any kind.
outcome send_raw(client& end, std::uint32_t kind, std::span<const std::uint32_t> request) {
  std::array<std::byte, 64> response{};
  waiter wait = end.wait_for(60s);
  return end.call(kind, request_at(request.data(), request.size_bytes()),
                  response_at(response.data(), response.size()), wait);
}

TEST_CASE("the kernel refuses a client's views, unknown kinds, cut requests and overlong lists",
          "[host][gpu]") {
  const socket_path path;
  const auto server = start_tallies(where(), listening(path, 2, 3));
  bystander other{path};
  const runtime_handle remote = connect_to(path, {});
  const open_client end = remote.open_channel();
  const std::array<std::uint32_t, 6> wild{8, 0x7000, 2};
  CHECK(send_raw(*end, kind<Wait>, wild).error_code == malformed_request);
  CHECK(send_raw(*end, 40, wild).error_code == malformed_request);
  const std::array<std::uint32_t, 3> one_cell{};
  CHECK(send_raw(*end, kind<SoloTally>, one_cell).state == status::ok);
  CHECK(send_raw(*end, kind<LongTally>, one_cell).error_code == malformed_request);
  for (const std::uint32_t basket : {kind<SoloBasket>, kind<GridBasket>, kind<BatchBasket>}) {
    std::array<std::uint32_t, 151> items{150};
    CHECK(send_raw(*end, basket, items).state == status::ok);
    for (const std::uint32_t size : {151U, ~0U}) {
      items[0] = size;
      CHECK(send_raw(*end, basket, items).error_code == malformed_request);
    }
  }
  CHECK(other.makes_progress());
  CHECK(other.finish() == status::ok);
}

TEST_CASE("in a batch, a list that is too long fails alone", "[host][gpu]") {
  const socket_path path;
  const auto server = start_tallies(where(), listening(path, 1, 1));
  std::vector<BatchBasket> baskets(40);
  for (std::uint32_t i = 0; i < baskets.size(); ++i) {
    REQUIRE(baskets[i].items.push_back(i));
    if (i % 3 == 0) std::memset(static_cast<void*>(&baskets[i]), 0x7f, 4);
  }
  std::size_t right = 0;
  CHECK(
      vigil::connect<BatchBasket>(path, {.timeout = 60s}).call_all(baskets, [&](const auto& done) {
        right += done.tag() % 3 == 0 ? done.error_code() == malformed_request : *done == done.tag();
      }) == status::failed);
  CHECK(right == baskets.size());
}

/// Writes noise, or what is nearly a request: the stamps are right, and the rest is random.
void scribble(const ring& wire, std::uint64_t first_sequence, std::mt19937& random) {
  const auto word = [&] {
    return static_cast<std::uint32_t>(random() % 2 != 0 ? random() : random() % 200);
  };
  if (random() % 4 == 0) {
    for (cell* each = wire.requests; each != reinterpret_cast<cell*>(wire.hints + 32); ++each)
      arch::store_cell(each, {{word(), word(), word()}, {word()}});
    return;
  }
  const std::uint64_t sequence = first_sequence + random() % (2ULL * wire.depth());
  const std::uint32_t cells = 1 + random() % (random() % 2 != 0 ? 60 : wire.request_pitch + 9);
  const auto header = cell_header::make(0, random() % 10, cells,
                                        word() & (cell_header::queued_bit | cell_header::lone_bit));
  for (std::uint32_t lookout = 0; lookout < wire.lookouts; ++lookout) {
    const std::uint32_t room = lookout == 0 ? wire.request_pitch : wire.poll_pitch;
    for (std::uint32_t i = 0; i < std::min(room, cells - (random() % 8 == 0 ? 1 : 0)); ++i) {
      arch::store_cell(wire.polled(sequence, lookout) + i,
                       {{word() % (i == 0 ? 160 : ~0U), word(), word()},
                        header.with_stamp(wire.polled_stamp(sequence, lookout))});
    }
  }
  arch::store_word(wire.announced(), sequence + random() % 3);
}

TEST_CASE("a client that scribbles over its ring harms nobody, nor the next on that ring",
          "[host][gpu]") {
  const socket_path path;
  vigil::options settings = listening(path, 2, 4);
  settings.depth = 16;
  const auto server = start_tallies(where(), settings);
  bystander other{path};
  std::mt19937 random{1};  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < (where().is_cuda() ? 40 : 8); ++round) {
    {
      const runtime_handle remote = connect_to(path, {.streams = 2});
      const open_client end = remote.open_channel();
      for (int i = 0; i < 300; ++i) scribble(end->wire(), end->first_sequence(), random);
      REQUIRE(other.makes_progress());
      CHECK(server.stats().waiting <= 2ULL * settings.depth);
      static_cast<void>(remote.stop(0s));
    }
    tally_traffic next{path};
    for (int step = 0; step < 15; ++step) REQUIRE(next.step() == status::ok);
  }
  CHECK(other.finish() == status::ok);
  CHECK(server.call(SoloTally{1, 0}).value().total == first_total);
  CHECK(server.stats().full == 0);
}

TEST_CASE("clients that are killed or suspended at random harm nobody, and nothing leaks",
          "[host][gpu]") {
  // The first runtime leaves CUDA's descriptors and the worker.
  static_cast<void>(start_tallies(where(), {.streams = 1}));
  REQUIRE(vigil::wait_until_freed(20s));
  const holdings before;
  {
    const socket_path path;
    const auto server = start_tallies(where(), listening(path, 4, 8));
    const auto hold = GENERATE(false, true) ? server.hold_lease() : vigil::lease_hold{};
    bystander other{path};
    REQUIRE(other.makes_progress());
    const holdings serving;
    std::mt19937 random{2};  // NOLINT(bugprone-random-generator-seed)
    std::deque<peer> victims;
    for (int i = 0; i < (where().is_cuda() ? 100 : 20); ++i) {
      const std::uint64_t earlier = server.stats().handovers;
      victims.emplace_back("call", path);
      // Some die before they connect, some in the handshake, and most as they call.
      if (i % 3 != 0) eventually([&] { return server.stats().handovers > earlier + 3; }, 1s);
      std::this_thread::sleep_for(std::chrono::microseconds{random() % 8000});
      if (i % 4 == 0) victims.back().signal(SIGSTOP);
      REQUIRE(other.makes_progress());
      if (victims.size() < 2) continue;
      REQUIRE(victims.front().kill_now());
      victims.pop_front();
    }
    victims.clear();
    CHECK(serving.are_reached_again());
    CHECK(vigil::connect<SoloTally>(path, {.channels = 3, .streams = 6})
              .call(SoloTally{5, 0})
              ->total == first_total);
    CHECK(other.finish() == status::ok);
  }
  CHECK(vigil::wait_until_freed(20s));
  CHECK(before.are_reached_again());
}

TEST_CASE("the requests that a client leaves behind run, however long others make them wait",
          "[host][gpu]") {
  const socket_path path;
  vigil::options settings = listening(path, 1, 1);
  settings.channels = 6;
  const auto server = start_tallies(where(), settings);
  std::atomic<std::uint64_t> own_calls{0};
  std::vector<std::jthread> callers;
  callers.reserve(6);
  for (int i = 0; i < 6; ++i) {
    callers.emplace_back([&](const std::stop_token& ending) {
      while (!ending.stop_requested() && server.call(Spin{10'000'000})) ++own_calls;
    });
  }
  REQUIRE(eventually([&] { return own_calls > 6; }));
  {
    auto remote = vigil::connect<Spin>(path);
    auto lane = remote.open_channel();
    for (int i = 0; i < 6; ++i) REQUIRE(lane.submit(Spin{10'000'000}) == status::ok);
    static_cast<void>(remote.stop(0s));
  }
  // The one ring is free again only once those have run or have been dropped.
  static_cast<void>(vigil::connect<Spin>(path, {.setup_timeout = 60s}));
  callers.clear();
  CHECK(server.stats().requests == own_calls + 6);
}

TEST_CASE("a client's child keeps neither its ring nor its streams", "[host][gpu]") {
  const socket_path path;
  const auto server = start_tallies(where(), listening(path, 1, 2));
  peer parent{"call and fork", path};
  REQUIRE(eventually([&] { return server.stats().requests > 200; }));
  REQUIRE(parent.kill_now());
  CHECK(tally_traffic{path}.step() == status::ok);
}

TEST_CASE("a ring is not given to another while a client without a socket can write to it",
          "[host]") {
  const socket_path path;
  const auto server = start(where(), {.listen = {.path = path, .channels = 1}});
  auto careless = vigil::connect<Echo>(path);
  for (const auto& entry : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    const int number = std::stoi(entry.path().filename());
    std::array<char, 128> address{};
    socklen_t size = address.size();
    if (getpeername(number, reinterpret_cast<sockaddr*>(address.data()), &size) == 0 &&
        path.text == &address[2])
      shutdown(number, SHUT_RDWR);
  }
  REQUIRE(eventually([&] { return !careless.fault().empty(); }));
  CHECK_THROWS_WITH(vigil::connect<Echo>(path), ContainsSubstring("0 are free"));
  careless = {};
  CHECK(vigil::connect<Echo>(path).call(Echo{}).status() == status::ok);
}

TEST_CASE("when a server is killed at random, every call ends, and clients can connect again",
          "[host][gpu]") {
  const socket_path path;
  std::thread{[] {}}.join();  // ThreadSanitizer starts one of its own beside the first.
  const holdings before;
  std::mt19937 random{3};  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 6; ++round) {
    const bool forks = round == 0 && !wants_gpu();
    peer server{forks ? "serve and fork" : "serve", path};
    bystander first{path, true};
    bystander second{path};
    REQUIRE((first.makes_progress() && second.makes_progress()));
    std::this_thread::sleep_for(std::chrono::microseconds{random() % 20'000});
    REQUIRE(server.kill_now());
    CHECK(time_of([&] {
            CHECK((first.await_end() == status::faulted && second.await_end() == status::faulted));
          }) < 4s);
    CHECK_THAT(first.traffic.server.fault(),
               ContainsSubstring("process has ended") && ContainsSubstring("streams is gone"));
  }
  CHECK(before.are_reached_again());
}

TEST_CASE("a handler's crash faults every client, and names the cause", "[host][gpu]") {
  const socket_path path;
  const peer server{"crash", path};
  const auto guilty = vigil::connect<Crash>(path, {.await_server = true});
  const auto idle = vigil::connect<Echo>(path);
  CHECK(guilty.call(Crash{false}).status() == status::faulted);
  CHECK_THAT(guilty.fault(),
             ContainsSubstring("of another process") && ContainsSubstring("test::Crash"));
  CHECK(eventually([&] { return idle.call(Echo{}).status() == status::faulted; }));
  CHECK_THROWS_WITH(vigil::connect<Echo>(path), ContainsSubstring("no server listens"));
}

TEST_CASE("when a server stops, each request has either run or is stopped", "[host][gpu]") {
  const socket_path path;
  auto server = start_tallies(where(), listening(path, 1, 2));
  bystander client{path};
  REQUIRE(client.makes_progress());
  CHECK(server.stop() == status::ok);
  CHECK(client.await_end() == status::stopped);
  CHECK(client.traffic.server.fault().empty());
  CHECK_FALSE(std::filesystem::exists(path.text));
}

TEST_CASE("a server that exits stops its clients, and does not fault them", "[host][gpu]") {
  const socket_path path;
  const peer server{"exit", path};
  const auto remote = vigil::connect<Echo>(path, {.timeout = 60s, .await_server = true});
  status last = status::ok;
  while (last == status::ok) last = remote.call(Echo{}).status();
  CHECK(last == status::stopped);
  CHECK(remote.fault().empty());
}

TEST_CASE("a suspended server shows in the heartbeat's age, and no call outlasts its timeout",
          "[host]") {
  const socket_path path;
  const peer server{"serve", path};
  auto remote = vigil::connect<SoloTally>(path, {.await_server = true});
  server.signal(SIGSTOP);
  CHECK(eventually([&] { return remote.stats().heartbeat_age > 300ms; }));
  CHECK(remote.call(SoloTally{0, 1}, 10ms).status() == status::timed_out);
  CHECK_THROWS_WITH(vigil::connect<SoloTally>(path, {.setup_timeout = 20ms}),
                    ContainsSubstring("suspended"));
  server.signal(SIGCONT);
  CHECK(remote.call(SoloTally{0, 1}).value().total == first_total + 2);
}

}  // namespace test::remote_failures
