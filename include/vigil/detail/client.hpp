#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>
#include <vigil/detail/message.hpp>
#include <vigil/detail/packing.hpp>
#include <vigil/detail/waiter.hpp>
#include <vigil/detail/wire.hpp>
#include <vigil/result.hpp>

namespace vigil::detail {

/// From `stopped` on, a reply that has not arrived is not waited for.
enum class phase : std::uint8_t {
  running,
  stopping,
  stopped,
  faulted,
  forked,  ///< This process is a child, which must not touch its parent's rings.
};

struct client_settings {
  ring wire;
  std::uint64_t first_sequence;
  std::uint64_t batched_kinds;  ///< A bit for each kind that the server can fetch in batches.
  const std::atomic<phase>* runtime_phase;
  std::chrono::nanoseconds timeout;
  wait_policy wait;
};

/// The host's end of a channel. It has one user at a time, and lives as long as its runtime's
/// memory, so that a later user cannot mistake an earlier one's replies for its own.
class alignas(128) client {
 public:
  explicit client(const client_settings& settings);

  [[nodiscard]] std::chrono::nanoseconds default_timeout() const { return settings_.timeout; }
  [[nodiscard]] waiter wait_for(std::chrono::nanoseconds timeout) const {
    return {timeout, settings_.wait};
  }

  template <class Request>
  status submit(std::uint32_t kind, const Request& request, std::uint64_t tag) {
    // Late replies are left for `poll` to discard, unless they are in the way.
    if (current_phase() != phase::running || in_flight() > settings_.wire.slot_mask) [[unlikely]] {
      const status room = find_room();
      if (room != status::ok) return room;
    }
    post(kind, request, {tag, kind});
    return status::ok;
  }

  template <class Request>
  void call(std::uint32_t kind, const Request& request, waiter& wait,
            result<typename Request::response>& out) {
    status room = find_room();
    if (room == status::full) [[unlikely]] {
      room = wait_for_room(wait);
    }
    if (room != status::ok) return refuse(room, out);

    const std::uint64_t sequence = post(kind, request, {0, not_awaited});
    ++unawaited_;
    for (std::uint32_t unpacked = 0; !collect(settings_.wire, sequence, unpacked, out);) {
      if (!wait.pause()) return refuse(count_timeout(), out);
    }
    if (collected_ == sequence) forget_oldest();
  }

  /// Hands the completions that are ready to the visitor, which may use the channel itself, or
  /// close it: then `still_open` says so, and this object is not touched again.
  template <class... Requests, class Visitor, class Predicate>
  std::size_t poll(Visitor& visitor, Predicate still_open) {
    const ring wire = settings_.wire;  // A copy, which no fence makes the compiler load again.
    std::size_t count = 0;
    for (const std::uint64_t limit = submitted(); collected_ < limit;) {
      const std::uint64_t awaited_kind = ledger_[wire.slot(collected_)].awaited_kind;
      if (awaited_kind == not_awaited) [[unlikely]] {
        if (discard_oldest()) continue;
        break;
      }
      std::uint32_t kind = 0;
      if (!((kind++ == awaited_kind && complete<Requests>(wire, visitor)) || ...)) break;
      ++count;
      if (!still_open()) break;
    }
    return count;
  }

  template <class T>
  static void refuse(status reason, result<T>& out) {
    out.outcome_ = {reason, 0};
  }

  /// Fills `out` from a reply slot if the whole reply is there. `unpacked` keeps the progress.
  template <class T>
  static bool read_reply(const cell* slot, std::uint32_t stamp, std::uint32_t& unpacked,
                         result<T>& out) {
    // With the length known, the unpacking has no branches left.
    const wire_tag tag = has_fixed_size<T>
                             ? wire_tag::make(stamp, reply_response, cells_for(sizeof(T)))
                             : tag_of(cpu::load_vector(slot));
    const bool is_response =
        has_fixed_size<T> || (tag.stamp() == stamp && tag.kind() == reply_response);
    if (!is_response || !unpack<sizeof(T)>(slot, tag, unpacked, out.storage_.data())) [[unlikely]] {
      return read_failure(cpu::load_vector(slot), stamp, out.outcome_);
    }
    cpu::acquire_from_device();  // What the handler wrote, from the server's release_to_host.
    out.outcome_ = {status::ok, 0};
    return true;
  }

  /// Submitted requests whose completions have not been handed out.
  [[nodiscard]] std::size_t awaited() const { return in_flight() - unawaited_; }
  /// Gives up on those completions.
  void abandon();
  /// Whether nothing is in flight, once late replies that nobody awaits are discarded.
  [[nodiscard]] bool settle() { return in_flight() == 0 || discard_late_replies(); }
  status count_timeout();

  // For any thread.
  [[nodiscard]] const ring& wire() const { return settings_.wire; }
  [[nodiscard]] std::uint64_t submitted() const {
    return submitted_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t timeouts() const { return timeouts_.load(std::memory_order_relaxed); }
  /// `ok` while requests are accepted, otherwise why they are not.
  [[nodiscard]] status admission() const { return status_in(current_phase()); }

 private:
  /// How far ahead a pipelining client fetches lines, which the GPU has had since its last lap.
  static constexpr std::uint32_t prefetch_slots = 16;

  /// For a `call`, and for a request that has been abandoned.
  static constexpr std::uint64_t not_awaited = max_request_types;

  struct entry {
    std::uint64_t tag;
    std::uint64_t awaited_kind;
  };

  static bool read_failure(__m128i first, std::uint32_t stamp, outcome& out) {
    if (tag_of(first).bits != wire_tag::make(stamp, reply_failure, 1).bits) return false;
    cpu::acquire_from_device();  // As for a response.
    out = {status::failed, _mm_cvtsi128_si32(first)};
    return true;
  }

  static status status_in(phase now) {
    if (now == phase::running) return status::ok;
    return now == phase::faulted ? status::faulted : status::stopped;
  }

  [[nodiscard]] phase current_phase() const {
    // Acquires the last replies: pairs with the store in runtime_core::enter.
    return settings_.runtime_phase->load(std::memory_order_acquire);
  }

  [[nodiscard]] std::uint64_t in_flight() const { return submitted() - collected_; }
  [[nodiscard]] bool oldest_is_awaited() const {
    return ledger_[settings_.wire.slot(collected_)].awaited_kind != not_awaited;
  }
  void forget_oldest() {
    ++collected_;
    --unawaited_;
  }

  status find_room() {
    const status admitted = admission();
    if (admitted != status::ok) return admitted;
    if (unawaited_ != 0) [[unlikely]] {
      discard_late_replies();
    }
    return in_flight() < settings_.wire.depth() ? status::ok : status::full;
  }

  template <class Request>
  std::uint64_t post(std::uint32_t kind, const Request& request, entry record) {
    const ring& wire = settings_.wire;
    const std::uint64_t sequence = submitted();
    const std::uint32_t stamp = wire.stamp(sequence);
    if (wipe_is_due(stamp) || wipe_is_due(copy_stamp(sequence))) [[unlikely]] {
      wipe(sequence);
    }
    const std::uint64_t ahead = sequence - collected_;
    const bool queued = ahead != 0 && (settings_.batched_kinds >> kind & 1) != 0;
    const wire_tag tag = wire_tag::make(stamp, kind, cells_for(used_bytes(request)), queued);

    cpu::release_to_device();  // The caller's writes, to the server's acquire_from_host.
    // A whole cycle of stamps ahead, a copy would pass for that of an earlier request.
    if (queued || ahead >= stamp_laps) {
      write_request(wire.request(sequence), request, tag);
      cpu::prefetch_to_write(wire.request(sequence + prefetch_slots));
    } else {
      write_request_and_copies(wire, sequence, request, tag);
    }

    ledger_[wire.slot(sequence)] = record;
    submitted_.store(sequence + 1, std::memory_order_relaxed);
    return sequence;
  }

  /// Whether the request's fate is known; if so it is in `out`.
  template <class T>
  bool collect(const ring& wire, std::uint64_t sequence, std::uint32_t& unpacked,
               result<T>& out) const {
    // Read before the slot: a reply that is missing after the end will never come.
    const phase now = current_phase();
    if (now != phase::forked &&
        read_reply(wire.reply(sequence), wire.stamp(sequence), unpacked, out)) [[likely]] {
      return true;
    }
    if (now < phase::stopped) return false;
    refuse(status_in(now), out);
    return true;
  }

  template <class Request, class Visitor>
  bool complete(const ring& wire, Visitor& visitor) {
    const std::uint64_t sequence = collected_;
    completion<Request> finished;
    std::uint32_t unpacked = 0;
    if (!collect(wire, sequence, unpacked, finished)) return false;
    __builtin_prefetch(wire.reply(sequence + prefetch_slots));
    finished.tag_ = ledger_[wire.slot(sequence)].tag;
    collected_ = sequence + 1;
    visitor(std::as_const(finished));
    return true;
  }

  status wait_for_room(waiter& wait);
  bool discard_oldest();
  bool discard_late_replies();
  void wipe(std::uint64_t sequence) const;

  client_settings settings_;
  std::vector<entry> ledger_;
  std::atomic<std::uint64_t> submitted_;
  std::uint64_t collected_;
  std::size_t unawaited_ = 0;
  std::atomic<std::uint64_t> timeouts_{0};
};

}  // namespace vigil::detail
