// The lease's own arithmetic, stepped on one thread.

#include <array>
#include <catch2/generators/catch_generators.hpp>
#include <vigil/detail/lease.hpp>

#include "support/fixtures.hpp"

namespace test {
namespace {

using namespace vigil::detail;

/// The memory of a runtime with two channels.
struct two_channels {
  explicit two_channels(std::chrono::nanoseconds length) {
    plan.number = 1;
    plan.length_ns = static_cast<std::uint64_t>(length.count());
    plan.channels = 2;
    plan.control = &control;
    plan.reports = reports.data();
    plan.handovers = handovers.data();
    plan.pace = &pace;
  }

  [[nodiscard]] lease take_over(std::uint32_t channel) const {
    lease term{};
    term.take_over(plan, channel);
    return term;
  }

  std::array<channel_report, 2> reports{};
  std::array<handover, 2> handovers{};
  std::uint64_t control = control_run;
  lease_pace pace{};
  lease_plan plan{};
};

}  // namespace

TEST_CASE("a channel that begins late moves its end towards the first one's", "[host]") {
  constexpr std::uint64_t most_ns = 1'000'000;
  two_channels memory{16ms};
  const lease first = memory.take_over(0);
  std::this_thread::sleep_for(GENERATE(0ms, 20ms));
  const std::uint64_t earliest = cpu::nanoseconds() + memory.plan.length_ns;
  const lease second = memory.take_over(1);
  const std::uint64_t latest = cpu::nanoseconds() + memory.plan.length_ns;

  CHECK(second.ends_at_ns() >= std::max(first.ends_at_ns(), earliest - most_ns));
  CHECK(second.ends_at_ns() <= std::max(first.ends_at_ns(), latest - most_ns));
}

TEST_CASE("a stop bars requests, in the queued successor too", "[host]") {
  two_channels memory{500ms};
  lease term = memory.take_over(0);
  memory.control = control_stop;
  CHECK(term.review(memory.plan, 0, 0));
  CHECK(term.overdue());
  CHECK(term.review(memory.plan, 0, 0));
  term.hand_over(memory.plan, 0);

  memory.plan.number = 2;
  CHECK(memory.take_over(0).overdue());
}

TEST_CASE("a review that is long overdue bars requests before the lease ends", "[host]") {
  two_channels memory{500ms};
  lease term = memory.take_over(0);
  REQUIRE_FALSE(term.review(memory.plan, 0, 0));
  std::this_thread::sleep_for(2ms);
  CHECK(term.overdue());
}

TEST_CASE("the time that saving the state takes is no debt", "[host]") {
  two_channels memory{500ms};
  lease term = memory.take_over(0);
  REQUIRE(eventually([&] { return term.review(memory.plan, 0, 0); }));
  const std::uint64_t overrun_ns = cpu::nanoseconds() + 5000 - term.ends_at_ns();
  std::this_thread::sleep_for(5ms);
  term.hand_over(memory.plan, 0);
  CHECK(term.legacy().debt_ns <= overrun_ns);
}

TEST_CASE("the read time follows the median and ignores rare slow reads", "[host]") {
  const std::uint32_t usual = GENERATE(900U, 5000U);
  lease term = two_channels{2ms}.take_over(0);
  for (int i = 1; i < 1000; ++i) term.note_read(i % 10 == 0 ? 1'000'000 : usual);
  CHECK(term.legacy().read_cycles > usual * 0.98);
  CHECK(term.legacy().read_cycles < usual * 1.02);
}

}  // namespace test
