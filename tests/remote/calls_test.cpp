#include <catch2/catch_template_test_macros.hpp>

#include "support/batch_fixtures.hpp"
#include "support/remote_fixtures.hpp"

namespace test::remote_calls {

namespace elsewhere {
struct Spin {
  std::uint64_t nanoseconds;
  using response = vigil::done;
};
struct Mark {
  int index;
  using response = words;
};
struct Count {
  std::uint64_t address, size;
  using response = std::uint64_t;
};
struct Unknown {
  using response = int;
};
}  // namespace elsewhere

TEST_CASE("a connection has the calls of a runtime, for any of its types in any order",
          "[host][gpu]") {
  const socket_path path;
  const auto server = start(where(), {.listen = {.path = path}});
  const auto remote =
      vigil::connect<Mark, Resize, Reverse<16384>, Echo, elsewhere::Spin>(path, {.channels = 2});
  CHECK(remote.call(Echo{{4}}).value()[0] == 5);
  CHECK(remote.call(elsewhere::Spin{1}).status() == status::ok);
  CHECK(remote.call(Resize{3000, {}}).value()[2999] == 2999);
  CHECK(remote.call(Reverse<16384>{{9}}).value().back() == 9);
  CHECK(remote.call(Mark{0, true, 42}).error_code() == 42);

  std::vector<Echo> burst(scaled(20'000));
  for (std::uint32_t i = 0; i < burst.size(); ++i) burst[i].in[0] = i;
  std::size_t right = 0;
  CHECK(remote.call_all(burst, [&](const auto& done) {
    right += done.value()[0] == done.tag() + 1;
  }) == status::ok);
  CHECK(right == burst.size());

  auto lane = remote.open_channel();
  REQUIRE(
      (lane.submit(Mark{2, false, 0}, 7) == status::ok && lane.submit(Echo{{1}}, 8) == status::ok));
  std::vector<std::uint64_t> seen;
  const vigil::overloaded note{
      [&](const vigil::completion<Mark>& done) { seen.push_back(done.tag() * done.value()[2]); },
      [&](const vigil::completion<Echo>& done) { seen.push_back(done.tag() * done.value()[0]); },
      [](const auto&) {}};
  CHECK(lane.drain(note) == status::ok);
  CHECK(seen == std::vector<std::uint64_t>{7, 16});
  CHECK(server.call(Echo{{1}}).value()[0] == 2);
  CHECK_THROWS_WITH(remote.hold_lease(), ContainsSubstring("hold it in the server"));
}

TEST_CASE("a request type is checked by name and size, and one with views is refused", "[host]") {
  const socket_path path;
  const auto server = start(where(), {.listen = {.path = path}});
  CHECK_THROWS_WITH(vigil::connect<elsewhere::Unknown>(path),
                    ContainsSubstring("no request type named") && ContainsSubstring("test::Peek"));
  CHECK_THROWS_WITH(vigil::connect<elsewhere::Mark>(path),
                    ContainsSubstring("4 and 48 bytes here, but 12"));
  CHECK_THROWS_WITH(vigil::connect<elsewhere::Count>(path), ContainsSubstring("may hold a view"));
}

template <class Request, class Server>
void check_own_streams(const Server& server, const socket_path& path) {
  const auto first = vigil::connect<Request>(path, {.timeout = 60s, .streams = 3});
  auto second = vigil::connect<Request>(path, {.timeout = 60s});
  CHECK(server.call(Request{1, 5}).value().total == first_total + 5);
  CHECK(first.call(Request{0, 6}).value().total == first_total + 6);
  CHECK(second.call(Request{0, 7}).value().total == first_total + 7);
  CHECK(second.call(Request{0, 0}).value().stream == 5);
  CHECK(server.call(Request{2, 1}).error_code() == vigil::no_such_stream);
  CHECK(first.call(Request{3, 1}).error_code() == vigil::no_such_stream);
  CHECK(second.call(Request{~0U, 1}).error_code() == vigil::no_such_stream);

  std::vector<Request> burst(200);
  for (std::uint32_t i = 0; i < burst.size(); ++i) burst[i] = {i % 4, 1};
  std::size_t right = 0;
  CHECK(first.call_all(burst, [&](const auto& done) {
    const std::uint64_t stream = done.tag() % 4;
    right += stream == 3
                 ? done.error_code() == vigil::no_such_stream
                 : done.value().total == first_total + (stream == 0 ? 6 : 0) + done.tag() / 4 + 1;
  }) == status::failed);
  CHECK(right == burst.size());
  CHECK(second.call(Request{0, 0}).value().total == first_total + 7);
  CHECK(server.call(Request{1, 0}).value().total == first_total + 5);

  second = {};
  const tally fresh = *vigil::connect<Request>(path, {.timeout = 60s}).call(Request{0, 0});
  CHECK((fresh.total == first_total && fresh.stream == 5));
}

TEMPLATE_TEST_CASE("each client has streams of its own, which it gets reset", "[host][gpu]",
                   SoloTally, BlockTally, GridTally, LongTally, BatchTally) {
  const socket_path path;
  check_own_streams<TestType>(start_tallies(where(), listening(path, 2, 4)), path);
}

TEST_CASE("requests that are fetched in bulk keep to their client's streams", "[host][gpu]") {
  const socket_path path;
  check_own_streams<SoloTally>(start_solo_tallies(where(), listening(path, 2, 4)), path);
}

TEST_CASE("a client that has just left leaves no hole among the streams", "[host][gpu]") {
  const socket_path path;
  vigil::options settings = listening(path, 3, 4);
  settings.lease = 20ms;  // The next client then always comes before the wipe has ended.
  const auto server = start_tallies(where(), settings);
  static_cast<void>(vigil::connect<SoloTally>(path, {.streams = 1}));
  const auto first = vigil::connect<SoloTally>(path, {.streams = 2});
  CHECK_NOTHROW(std::ignore = vigil::connect<SoloTally>(path, {.streams = 2}));
}

TEST_CASE("requests of different clients share batches", "[host][gpu]") {
  const socket_path path;
  const auto server = start_tallies(where(), listening(path, 3, 3));
  std::vector<vigil::runtime<BatchTally>> clients(3);
  std::vector<vigil::channel<BatchTally>> lanes;
  for (auto& client : clients) {
    client = vigil::connect<BatchTally>(path, {.timeout = 60s});
    lanes.push_back(client.open_channel());
  }
  CHECK(comes_about([&] {
    pile_up(server, [&] {
      for (auto& lane : lanes) REQUIRE(lane.submit(BatchTally{0, 1}) == status::ok);
    });
    std::uint32_t largest = 0;
    for (auto& lane : lanes)
      REQUIRE(lane.drain([&](const auto& done) {
        largest = std::max(largest, done->batch_size);
      }) == status::ok);
    return largest > 1;
  }));
  CHECK(eventually([&] { return server.stats().mean_batch > 1; }));
}

TEST_CASE("clients follow each other on a ring under a hold, when parked, and where sequences wrap",
          "[host][gpu]") {
  const socket_path path;
  vigil::options settings = listening(path, 1, 2);
  const bool holds = GENERATE(false, true);
  settings.park_after = 2ms;
  settings.depth = 4;
  const auto server = start_tallies(where(), settings, {.first_sequence = (1ULL << 32) - 20});
  const auto hold = holds ? server.hold_lease() : vigil::lease_hold{};
  for (int client = 0; client < 4; ++client) {
    tally_traffic traffic{path};
    std::this_thread::sleep_for(10ms);
    for (int step = 0; step < 5 + client; ++step) REQUIRE(traffic.step() == status::ok);
  }
  // Once the last client has gone, the hold is in force again, or the runtime parks.
  CHECK(eventually([&] {
    const std::uint64_t before = server.stats().handovers;
    std::this_thread::sleep_for(50ms);
    return server.stats().handovers == before;
  }));
}

TEST_CASE("a server can begin a hold while a client is being admitted", "[host][gpu]") {
  const socket_path path;
  vigil::options settings = listening(path, 1, 1);
  settings.setup_timeout = 10s;
  const auto server = start_tallies(where(), settings);
  auto lane = server.open_channel();
  std::future<status> answer;
  // The admission waits for a new lease, and so lasts until the gate opens.
  gate shut{where()};
  REQUIRE((lane.submit(shut.request()) == status::ok && shut.reached()));
  answer = std::async(std::launch::async, [&] {
    return vigil::connect<SoloTally>(path, {.setup_timeout = 60s}).call(SoloTally{0, 1}).status();
  });
  CHECK_NOTHROW(std::ignore = server.hold_lease());
  shut.open();
  CHECK(answer.get() == status::ok);
}

TEST_CASE("a connection's end waits for its requests, and frees its ring while a channel lives",
          "[host][gpu]") {
  const socket_path path;
  // Stopping copies the ring, and under ThreadSanitizer a deep one takes longer than the spin.
  const auto server = start(where(), {.depth = 2, .listen = {.path = path, .channels = 1}});
  auto remote = vigil::connect<Spin, Echo>(path);
  auto lane = remote.open_channel();
  REQUIRE((lane.submit(Spin{400'000'000}) == status::ok && lane.submit(Echo{}) == status::ok));
  const bool is_patient = GENERATE(true, false);
  CHECK(remote.stop(is_patient ? 20s : 0s) == (is_patient ? status::ok : status::timed_out));
  CHECK(vigil::connect<Echo>(path).call(Echo{{2}}).value()[0] == 3);

  std::vector<status> endings;
  CHECK(lane.drain([&](const auto& done) { endings.push_back(done.status()); }) == status::ok);
  CHECK(endings == std::vector(2, is_patient ? status::ok : status::faulted));
  CHECK(lane.submit(Echo{}) == (is_patient ? status::stopped : status::faulted));
}

TEST_CASE("stats count what has failed, was refused or waits, at home and for clients",
          "[host][gpu]") {
  const socket_path path;
  vigil::options settings = listening(path, 1, 1);
  settings.depth = settings.channels.emplace(2);
  const auto server = start_tallies(where(), settings);
  auto remote = vigil::connect<SoloTally>(path, {.timeout = 60s});
  auto lane = remote.open_channel();
  auto own_lane = server.open_channel();
  CHECK(lane.call(SoloTally{9, 1}).status() == status::failed);
  CHECK(own_lane.call(SoloTally{9, 1}).status() == status::failed);
  CHECK(remote.call(SoloTally{0, 1}).status() == status::full);
  CHECK(server.stats().mean_batch == 0);

  pile_up(server, [&] {
    while (lane.submit(SoloTally{0, 1}) == status::ok) {
    }
    REQUIRE(own_lane.submit(SoloTally{0, 1}) == status::ok);
    CHECK(server.call(SoloTally{0, 1}).status() == status::full);
    const vigil::stats own = remote.stats();
    CHECK((own.requests == 3 && own.failed == 1 && own.full == 2 && own.waiting == 2));
    CHECK(eventually([&] { return server.stats().full == 3; }));
    CHECK((server.stats().failed == 2 && server.stats().waiting == 4));
    CHECK(eventually([&] { return remote.stats().heartbeat_age > 200ms; }));
  });
  CHECK(eventually([&] {
    const vigil::stats now = server.stats();
    return now.waiting == 0 && now.requests == 6 && now.heartbeat_age < 100ms;
  }));
  CHECK(eventually([&] { return remote.stats().heartbeat_age < 100ms; }));
  remote = {};
  CHECK(vigil::connect<BatchTally>(path).call(BatchTally{0, 1}).status() == status::ok);
  CHECK(eventually([&] { return server.stats().mean_batch == 1; }));
  CHECK((server.stats().failed == 2 && server.stats().full == 3));
}

}  // namespace test::remote_calls
