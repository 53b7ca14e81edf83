#include <algorithm>
#include <catch2/generators/catch_generators.hpp>
#include <vector>

#include "support/fixtures.hpp"
#include "support/response_requests.hpp"

namespace test {
namespace {

/// The sum of `seed + rank` over the ranks `from` to `to`.
std::uint64_t series(std::uint64_t seed, std::uint64_t from, std::uint64_t to) {
  return (to - from) * seed + (to * (to - 1) - from * (from - 1)) / 2;
}

bool saw_rightly(const sighting& saw, std::uint64_t seed, std::uint32_t rank, std::uint32_t size) {
  const std::uint32_t warp_begins = saw.warp_size == 0 ? 0 : rank - rank % saw.warp_size;
  return saw.sum == series(seed, 0, size) && saw.before == series(seed, 0, rank) &&
         saw.largest == seed + size - 1 && saw.neighbour == seed + (rank + size / 2) % size &&
         saw.warp_sum == series(seed, warp_begins, warp_begins + saw.warp_size) &&
         saw.block_before == (saw.block_size == 0 ? 0 : rank % saw.block_size);
}

template <class Server>
void check_initialisers(Server& server) {
  for (const int index : {5, -2, -2}) {
    const found expected{std::max(index, -1), 3, 1};
    CHECK(*server.call(Find<team_kind::solo>{index}) == expected);
    CHECK(*server.call(Find<team_kind::warp>{index}) == expected);
    CHECK(*server.call(Find<team_kind::block>{index}) == expected);
    CHECK(*server.call(Find<team_kind::grid>{index}) == expected);
  }
}

class collector {
 public:
  /// Returns the team's size.
  template <team_kind Team, class Server>
  std::uint32_t check(Server& server, std::uint64_t seed) {
    Collect<Team> request{seed, scratch_.view(), seen_.view(), true};
    REQUIRE(server.call(request).error_code() == -5);
    request.last_rank_fails = false;
    ++request.seed;
    const std::uint32_t size = *server.call(request);
    std::uint32_t right = 0;
    for (std::uint32_t rank = 0; rank < size; ++rank) {
      right += saw_rightly(seen_.span()[rank], request.seed, rank, size);
    }
    REQUIRE(right == size);
    return size;
  }

  template <class Server>
  void check_all(Server& server, std::uint64_t seed) {
    REQUIRE(check<team_kind::solo>(server, seed) == 1);
    REQUIRE(check<team_kind::warp>(server, seed + 10) > 1);
    REQUIRE(check<team_kind::block>(server, seed + 20) > 1);
    REQUIRE(check<team_kind::grid>(server, seed + 30) > 1);
  }

 private:
  static constexpr std::size_t most_threads = 1 << 16;
  vigil::buffer<std::uint64_t> scratch_ =
      vigil::buffer<std::uint64_t>::on_device(where(), most_threads);
  vigil::buffer<sighting> seen_ = vigil::buffer<sighting>::mapped(where(), most_threads);
};

}  // namespace

TEST_CASE("every team's collectives are right across handovers", "[host][gpu][memcheck]") {
  collector teams;
  auto server = start_teams(where(), {.channels = GENERATE(1U, 3U), .lease = 300us});
  for (std::uint64_t i = 0; i < 100; ++i) teams.check_all(server, i << 33);
  CHECK(eventually([&] { return server.stats().handovers > 3; }));
}

TEST_CASE("a grid has the blocks that were asked for", "[gpu]") {
  const unsigned blocks = GENERATE(1U, 3U, 9U);
  collector teams;
  auto server = start_teams(gpu(), {.grid_blocks = blocks});
  CHECK(teams.check<team_kind::grid>(server, 1) == blocks * 256);
}

TEST_CASE("a response starts value-initialised", "[host][gpu]") {
  auto server = start_finder(where());
  check_initialisers(server);
  const auto check = [](const auto& done) { REQUIRE(*done == found{-1, 3, 1}); };
  CHECK(server.call_all(std::vector<Find<team_kind::solo>>(500, {-1}), check) == status::ok);
  CHECK(server.call_all(std::vector<Find<team_kind::warp>>(500, {-1}), check) == status::ok);
  CHECK(zero_initialisers_cost_nothing());
  if (where().is_cuda()) {
    auto launches = launch_finder(where());
    check_initialisers(launches);
  }
}

TEST_CASE("a launcher gives the same answers", "[gpu][memcheck][racecheck]") {
  auto launches = launch_teams(gpu());
  collector teams;
  for (std::uint64_t i = 0; i < 5; ++i) teams.check_all(launches, i);
}

TEST_CASE("state beyond 48 KiB is intact across leases", "[host][gpu][memcheck]") {
  auto server = start_stateful(where(), {.lease = 300us});
  auto lane = server.open_channel();
  std::uint64_t each_word = 0;
  std::uint64_t tally = first_tally;
  const auto check = [&](const auto& done) { REQUIRE(*done == ++tally); };
  for (std::uint32_t i = 0; i < 200 || server.stats().handovers < 50; ++i) {
    each_word += i % 7;
    REQUIRE(*lane.call(Accumulate{i % 7}) == each_word * state_words);
    for (std::uint32_t k = 0; k < i % 50; ++k) REQUIRE(lane.submit(Tally{}) == status::ok);
    REQUIRE(lane.drain(check) == status::ok);
  }
}

TEST_CASE("several channels share one state, each in its own order", "[host][gpu][memcheck]") {
  const unsigned channels = GENERATE(2U, 11U, 32U);
  auto server = start_stateful(where(), {.channels = channels, .lease = 300us});
  std::vector<vigil::channel<Accumulate, Tally>> lanes(channels);
  for (auto& lane : lanes) lane = server.open_channel();
  std::vector<std::uint64_t> tallies;
  for (std::uint64_t round = 1; round <= 5 || server.stats().handovers < 20; ++round) {
    for (int i = 0; i < 10; ++i) {
      for (auto& lane : lanes) REQUIRE(lane.submit(Tally{}) == status::ok);
    }
    REQUIRE(*lanes[round % channels].call(Accumulate{1}) == round * state_words);
    for (auto& lane : lanes) {
      REQUIRE(lane.drain([&](const auto& done) { tallies.push_back(*done); }) == status::ok);
      REQUIRE(std::is_sorted(tallies.end() - 10, tallies.end()));
    }
  }
  std::ranges::sort(tallies);
  CHECK(std::ranges::adjacent_find(tallies) == tallies.end());
  CHECK(tallies.back() == first_tally + tallies.size());
}

TEST_CASE("a backlog on one channel does not hold up another of the same server", "[host][gpu]") {
  auto server = start_stateful(where(), {.channels = 2, .depth = 4096});
  auto busy = server.open_channel();
  auto other = server.open_channel();
  for (int i = 0; i < 3000; ++i) REQUIRE(busy.submit(Accumulate{1}) == status::ok);
  REQUIRE(other.submit(Accumulate{0}) == status::ok);
  for (int i = 0; i < 1000; ++i) REQUIRE(busy.submit(Accumulate{1}) == status::ok);
  CHECK(other.drain([](const auto& done) { CHECK(*done < 3000 * state_words); }) == status::ok);
  CHECK(server.stop() == status::ok);
}

TEST_CASE("the last channel gets its turn when a round outlasts a lease", "[host][gpu]") {
  auto server = start_stateful(where(), {.channels = 32, .lease = 200us});
  std::vector<vigil::channel<Accumulate, Tally>> lanes(32);
  for (auto& lane : lanes) lane = server.open_channel();
  for (int i = 0; i < 60; ++i) {
    for (auto& lane : lanes) REQUIRE(lane.submit(Accumulate{1}) == status::ok);
  }
  std::vector<std::uint64_t> served_as;
  const auto note = [&](const auto& done) { served_as.push_back(*done / state_words); };
  REQUIRE(lanes.back().drain(note, 60s) == status::ok);
  CHECK(served_as[9] < 30 * lanes.size());
  CHECK(server.stop() == status::ok);
}

TEST_CASE("the host reads, writes and resets a state", "[host][gpu]") {
  auto server = start_letters(where());
  auto copy = vigil::buffer<small_state>::mapped(where(), 1);
  CHECK(*server.call(NextLetter{}) == 'a');
  REQUIRE(server.call(vigil::read_state<small_state>{copy.view()}));
  CHECK(copy.span()[0].letter == 'b');
  copy.span()[0].letter = 'x';
  REQUIRE(server.call(vigil::write_state<small_state>{copy.view()}));
  CHECK(*server.call(NextLetter{}) == 'x');
  REQUIRE(server.call(vigil::reset_state<small_state>{}));
  CHECK(*server.call(NextLetter{}) == 'a');
}

TEST_CASE("a state that takes longer to load than a lease lasts is served", "[host]") {
  // It does under a sanitizer.
  auto server = start_oversized(vigil::device::host(), {.lease = 200us});
  for (std::uint64_t i = 1; i <= 5; ++i) REQUIRE(*server.call(Accumulate{1}) == i * 100'000);
}

TEST_CASE("a block with a single lookout serves", "[host][gpu][memcheck]") {
  auto server = start_single_lookout(where());
  for (std::uint64_t i = 1; i <= 3000; ++i) REQUIRE(*server.call(Accumulate{2}) == 2 * i);
}

}  // namespace test
