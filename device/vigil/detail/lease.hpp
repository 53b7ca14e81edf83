#pragma once

#include <algorithm>
#include <cstdint>
#include <vigil/detail/control.hpp>
#include <vigil/detail/port.hpp>

namespace vigil::detail {

/// Servers count sequences modulo this, which leaves room for two more bits in a word.
inline constexpr std::uint32_t cursor_mask = (1U << 30) - 1;

/// One lease on one channel, for both back ends. `due` and `overdue` are for any thread. The
/// rest is for one thread, the steward, which needs the channel's turn only to hand over.
class lease {
 public:
  /// The predecessor never waits for this.
  static VIGIL_DETAIL_INLINE void await_predecessor(const lease_plan& plan, std::uint32_t channel) {
    while (port::load_word(&plan.handovers[channel].progress) != retired(plan.number - 1)) {
    }
    port::acquire_from_device();  // The legacy, state and effects, from the release in hand_over.
  }

  /// After `await_predecessor`. The lease's time runs from here.
  VIGIL_DETAIL_INLINE void take_over(const lease_plan& plan, std::uint32_t channel) {
    handover& record = plan.handovers[channel];
    legacy_ = record.legacy;
    const std::uint64_t overrun = port::load_word(&plan.pace->overrun);
    const std::uint64_t first_end = port::load_word(&plan.pace->first_end);
    port::store_word(&record.progress, serving(plan.number));

    const std::uint64_t now = port::nanoseconds();
    if (plan.number == 1) {
      legacy_.read_cycles = assumed_read_cycles;
    } else {
      count_gap(plan.reports[channel], now - legacy_.retired_at_ns);
    }
    // Paying back the predecessor's overrun keeps two leases within one handler's time of theirs.
    std::uint64_t length_ns = plan.length_ns - legacy_.debt_ns;
    if (is_of_lease(overrun, plan.number - 1)) {
      length_ns = lesser(length_ns, plan.length_ns - static_cast<std::uint32_t>(overrun));
    }
    length_ns = keep_in_step(plan, first_end, now, length_ns);
    ends_at_ns_ = now + length_ns;
    look_every_ns_ = plan.number == 1 ? 0 : lesser(length_ns / 2, max_look_every_ns);
    looked_at_ns_ = now;
    looked_at_cycles_ = port::cycles();
    plan_review();
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE bool due() const { return is_due_since(0); }
  /// No request may begin, because the lease has run out or a stop may have been missed.
  [[nodiscard]] VIGIL_DETAIL_INLINE bool overdue() const { return is_due_since(notice_ns); }

  /// Does what is due. Returns true if the lease is over, and again if it is asked again.
  VIGIL_DETAIL_INLINE bool review(const lease_plan& plan, std::uint32_t channel,
                                  std::uint32_t cursor) {
    legacy_.served += (cursor - first_cursor(plan)) & cursor_mask;
    const std::uint64_t now = port::nanoseconds();
    if (now < looked_at_ns_) ends_at_ns_ = now;

    if (now - looked_at_ns_ >= look_every_ns_) {
      const std::uint64_t control = look_at_host(plan, channel, now);
      if (control == control_stop) {
        legacy_.debt_ns = plan.length_ns;
        review_at_ns_ = 0;
        return true;
      }
      if (control == plan.number) {
        ends_at_ns_ = now + plan.length_ns;
        port::store_word(&plan.reports[channel].held, plan.number);
      }
      look_every_ns_ = lesser(plan.length_ns / 2, max_look_every_ns);
    }

    if (now + notice_ns >= ends_at_ns_) {
      legacy_.debt_ns = lesser(now - lesser(now, ends_at_ns_), plan.length_ns);
      if (!plan.overtime) return true;
      port::store_word(&plan.handovers[channel].progress, expired(plan.number));
      if (!kernel_is_held_up(plan)) return true;
      // The kernel cannot end yet, so leaving would only leave this channel unserved.
      ends_at_ns_ = now + overtime_step_ns;
    }
    plan_review();
    return false;
  }

  VIGIL_DETAIL_INLINE void hand_over(const lease_plan& plan, std::uint32_t channel) {
    handover& record = plan.handovers[channel];
    legacy_.retired_at_ns = port::nanoseconds();
    record.legacy = legacy_;
    // The other channels' next lease pays too, if it has not begun.
    if (legacy_.debt_ns > shortest_gap_ns) {
      port::store_word(&plan.pace->overrun, plan.number << 32 | legacy_.debt_ns);
    }
    port::store_word(&plan.reports[channel].retired, plan.number);
    port::release_to_device();  // The legacy, state and effects, to await_predecessor.
    port::store_word(&record.progress, retired(plan.number));
  }

  /// Follows the median, which the rare slow read does not move.
  VIGIL_DETAIL_INLINE void note_read(std::uint32_t cycles) {
    std::uint32_t& usual = legacy_.read_cycles;
    const std::uint32_t step = usual / 256 + 1;
    usual = cycles > usual ? usual + step : usual - step;
  }

  /// The next request as of the last review.
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t first_cursor(const lease_plan& plan) const {
    return static_cast<std::uint32_t>(plan.first_sequence + legacy_.served) & cursor_mask;
  }
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint64_t ends_at_ns() const { return ends_at_ns_; }
  [[nodiscard]] VIGIL_DETAIL_INLINE const lease_legacy& legacy() const { return legacy_; }

 private:
  static constexpr std::uint32_t assumed_read_cycles = 2200;
  static constexpr std::uint64_t max_look_every_ns = 1'000'000;
  static constexpr std::uint64_t overtime_step_ns = 20'000;
  /// Time for the steward to finish its poll and the review before the others have to stop.
  static constexpr std::uint64_t notice_ns = 5000;
  static constexpr std::uint64_t shortest_gap_ns = 50'000;

  // A channel's progress. Zeroed memory says that lease 0 has retired.
  static VIGIL_DETAIL_INLINE std::uint64_t serving(std::uint64_t number) { return 4 * number - 2; }
  static VIGIL_DETAIL_INLINE std::uint64_t expired(std::uint64_t number) { return 4 * number - 1; }
  static VIGIL_DETAIL_INLINE std::uint64_t retired(std::uint64_t number) { return 4 * number; }

  static VIGIL_DETAIL_INLINE std::uint64_t lesser(std::uint64_t a, std::uint64_t b) {
    return a < b ? a : b;
  }

  /// Also true if the clock has been set back.
  [[nodiscard]] VIGIL_DETAIL_INLINE bool is_due_since(std::uint64_t ago_ns) const {
    const std::uint64_t limit = review_at_ns_ + ago_ns;
    return limit - port::nanoseconds() - 1 >= max_look_every_ns + ago_ns;
  }

  VIGIL_DETAIL_INLINE void plan_review() {
    review_at_ns_ = lesser(looked_at_ns_ + look_every_ns_, ends_at_ns_ - notice_ns);
  }

  static VIGIL_DETAIL_INLINE bool is_of_lease(std::uint64_t paced, std::uint64_t number) {
    return paced >> 32 == static_cast<std::uint32_t>(number);
  }

  /// Shortens this channel's lease towards the end of the first to begin. Left to drift, that one
  /// would get ahead of the keeper, which follows the last. A little at a time, because a block
  /// that had to wait for room must still get to serve.
  static VIGIL_DETAIL_INLINE std::uint64_t keep_in_step(const lease_plan& plan,
                                                        std::uint64_t first_end, std::uint64_t now,
                                                        std::uint64_t length_ns) {
    const auto own_end = static_cast<std::uint32_t>(now + length_ns);
    if (!is_of_lease(first_end, plan.number)) {
      port::store_word(&plan.pace->first_end, plan.number << 32 | own_end);
      return length_ns;
    }
    const auto behind_ns =
        static_cast<std::int32_t>(own_end - static_cast<std::uint32_t>(first_end));
    return behind_ns <= 0 ? length_ns : length_ns - lesser(behind_ns, length_ns / 16);
  }

  /// Whether some channel is still in this lease's regular time, or in an earlier lease. A block
  /// that has not started does not count: it may be waiting for this one's place.
  static VIGIL_DETAIL_INLINE bool kernel_is_held_up(const lease_plan& plan) {
    bool held_up = false;
    for (std::uint32_t channel = 0; channel < plan.channels; ++channel) {
      const std::uint64_t progress = port::load_word(&plan.handovers[channel].progress);
      if (progress % 4 != 0 && progress < expired(plan.number)) held_up = true;
    }
    return held_up;
  }

  /// Reads the control word, measuring the SM's clock on the way, and reports back.
  VIGIL_DETAIL_INLINE std::uint64_t look_at_host(const lease_plan& plan, std::uint32_t channel,
                                                 std::uint64_t now) {
    const std::uint64_t before = port::cycles();
    const std::uint64_t control = port::load_word(plan.control);
    if (control == control_stop) return control;

    channel_report& report = plan.reports[channel];
    if (look_every_ns_ != 0) {
      const float ghz =
          static_cast<float>(before - looked_at_cycles_) / static_cast<float>(now - looked_at_ns_);
      port::store_word(&report.clock_khz, static_cast<std::uint64_t>(ghz * 1e6F));
    }
    port::store_word(&report.served, plan.first_sequence + legacy_.served);
    port::store_word(&report.heartbeat, now);
    looked_at_ns_ = now;
    looked_at_cycles_ = before;
    return control;
  }

  VIGIL_DETAIL_INLINE void count_gap(channel_report& report, std::uint64_t gap_ns) {
    if (static_cast<std::int64_t>(gap_ns) <= static_cast<std::int64_t>(shortest_gap_ns)) return;
    legacy_.longest_gap_ns = std::max(legacy_.longest_gap_ns, gap_ns);
    port::store_word(&report.gaps, ++legacy_.gaps);
    port::store_word(&report.longest_gap_ns, legacy_.longest_gap_ns);
  }

  lease_legacy legacy_;
  std::uint64_t ends_at_ns_;
  std::uint64_t look_every_ns_;
  std::uint64_t looked_at_ns_;
  std::uint64_t looked_at_cycles_;
  volatile std::uint64_t review_at_ns_;
};

}  // namespace vigil::detail
