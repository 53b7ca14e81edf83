// Batches, streams, replicas and `latest_only` from C.

#include <vigil/vigil.h>

#include <algorithm>
#include <vector>

#include "c/images.hpp"

namespace test::from_c {
namespace {

enum totals_kind : std::uint8_t { add_kind, frame_kind };
constexpr std::uint32_t stream_count = 10;

/// The layout of `Add` and of `Frame`.
struct stream_value {
  std::uint32_t stream;
  int value;
};

/// The layout of `read_stream` and of `write_stream`.
struct stream_view {
  std::uint32_t stream;
  vigil_view state;
};

c_runtime start_totals(vigil_view gate = {}, std::uint32_t replicas = 0,
                       std::uint32_t streams = stream_count) {
  vigil_options options{};
  options.size = sizeof options;
  options.streams = streams;
  options.replicas = replicas;
  return start_image(image_bytes("streams_image.vigil"), &options, &gate, sizeof gate);
}

vigil_stats stats_of(const c_runtime& server) {
  vigil_stats stats{};
  stats.size = sizeof stats;
  vigil_get_stats(server.get(), &stats);
  return stats;
}

/// Declare it before the runtime that uses it.
class mapped_int {
 public:
  mapped_int() {
    REQUIRE(vigil_buffer_mapped(where().ordinal(), 1, sizeof(int), &buffer_) == VIGIL_OK);
  }
  mapped_int(const mapped_int&) = delete;
  mapped_int& operator=(const mapped_int&) = delete;
  ~mapped_int() { vigil_buffer_destroy(buffer_); }

  [[nodiscard]] vigil_view view() const { return vigil_buffer_view(buffer_); }
  [[nodiscard]] std::atomic_ref<int> value() const {
    return std::atomic_ref{*static_cast<int*>(vigil_buffer_data(buffer_))};
  }

 private:
  vigil_buffer* buffer_ = nullptr;
};

}  // namespace

TEST_CASE("C sets the number of streams and of replicas", "[host][gpu]") {
  CHECK((!start_totals({}, 0, 0) && says("set options::streams")));
  CHECK((!start_totals({}, 33) && says("replicas is 33")));
  CHECK(stats_of(start_totals({}, 2)).replicas == (where().is_cuda() ? 2U : 1U));
  CHECK(stats_of(start_image(image_bytes())).replicas == 0);
}

TEST_CASE("C sends batches, in which a stream out of range fails alone", "[host][gpu]") {
  const c_runtime server = start_totals();
  std::vector<stream_value> adds(500);
  for (std::uint32_t i = 0; i < adds.size(); ++i) adds[i] = {i % stream_count, 1};
  adds[495].stream = stream_count;
  std::vector<int> sums(adds.size());
  std::vector<vigil_status> statuses(adds.size());
  CHECK(vigil_call_all(server.get(), add_kind, adds.size(), adds.data(), sizeof(stream_value),
                       sums.data(), sizeof(int), statuses.data(), by_default) == VIGIL_FAILED);
  CHECK(vigil_last_error_code() == VIGIL_NO_SUCH_STREAM);
  CHECK(says("stream is not below the option streams"));
  for (int i = 0; i < 500; ++i) {
    CAPTURE(i);
    REQUIRE(statuses[i] == (i == 495 ? VIGIL_FAILED : VIGIL_OK));
    REQUIRE((i == 495 || sums[i] == 101 + i / static_cast<int>(stream_count)));
  }
}

TEST_CASE("C reads, writes and resets one stream", "[host][gpu]") {
  const mapped_int saved;
  const c_runtime server = start_totals();
  const auto add = [&](stream_value request) {
    int sum = 0;
    vigil_call(server.get(), add_kind, &request, sizeof request, &sum, sizeof sum, by_default);
    return sum;
  };
  const auto reach = [&](const char* name, const auto& request) {
    std::uint32_t kind = 0;
    char done = 0;
    REQUIRE(vigil_find_request(server.get(), name, &kind, nullptr, nullptr) == VIGIL_OK);
    return vigil_call(server.get(), kind, &request, sizeof request, &done, 1, by_default);
  };
  CHECK(add({7, 5}) == 105);
  CHECK(reach("vigil::read_stream<Total>", stream_view{7, saved.view()}) == VIGIL_OK);
  CHECK(saved.value() == 105);
  CHECK(reach("vigil::write_stream<Total>", stream_view{8, saved.view()}) == VIGIL_OK);
  CHECK(reach("vigil::reset_stream<Total>", std::uint32_t{7}) == VIGIL_OK);
  CHECK((add({7, 1}) == 101 && add({8, 1}) == 106 && add({9, 1}) == 101));
  CHECK(reach("vigil::reset_stream<Total>", stream_count) == VIGIL_FAILED);
  CHECK(vigil_last_error_code() == VIGIL_NO_SUCH_STREAM);
}

TEST_CASE("C tells a skipped completion from none", "[host][gpu]") {
  const mapped_int gate;
  const c_runtime server = start_totals(gate.view());
  vigil_channel* lane = nullptr;
  REQUIRE(vigil_channel_open(server.get(), &lane) == VIGIL_OK);
  for (int i = 0; i < 100; ++i) {
    const stream_value frame{0, i};
    CHECK(vigil_submit(lane, frame_kind, &frame, sizeof frame, i) == VIGIL_OK);
  }
  gate.value() = 1;
  std::vector<vigil_status> statuses;
  vigil_completion done{};
  int out = 0;
  while (vigil_wait(lane, &done, &out, sizeof out, by_default) == VIGIL_OK)
    statuses.push_back(done.status);
  vigil_channel_destroy(lane);
  // The frames that the server had taken up have run.
  const auto skipped = std::ranges::count(statuses, VIGIL_SKIPPED);
  CHECK((skipped > 0 && skipped + std::ranges::count(statuses, VIGIL_OK) == 100));
  CHECK((done.status == VIGIL_OK && out == 100));
  CHECK(std::string_view{vigil_status_name(VIGIL_SKIPPED)} == "skipped");
}

TEST_CASE("C's call_all says that some were skipped, unless one failed", "[host][gpu]") {
  for (const bool one_fails : {false, true}) {
    CAPTURE(one_fails);
    const mapped_int gate;
    const c_runtime server = start_totals(gate.view());
    std::vector<stream_value> frames(100);
    for (int i = 0; i < 100; ++i) frames[i] = {one_fails && i == 50 ? stream_count : 0, i};
    std::vector<int> answers(frames.size());
    std::vector<vigil_status> statuses(frames.size());
    const std::jthread opener{[&] {
      eventually([&] { return stats_of(server).requests == frames.size(); });
      gate.value() = 1;
    }};
    CHECK(vigil_call_all(server.get(), frame_kind, frames.size(), frames.data(),
                         sizeof(stream_value), answers.data(), sizeof(int), statuses.data(),
                         VIGIL_NO_TIMEOUT) == (one_fails ? VIGIL_FAILED : VIGIL_SKIPPED));
    CHECK(says(one_fails ? "not below" : "has replaced it"));
    const auto skipped = std::ranges::count(statuses, VIGIL_SKIPPED);
    CHECK(skipped > 0);
    CHECK(skipped + std::ranges::count(statuses, VIGIL_OK) == (one_fails ? 99 : 100));
    CHECK((statuses[99] == VIGIL_OK && answers[99] == 100));
  }
}

}  // namespace test::from_c
