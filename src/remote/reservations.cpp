#include "remote/reservations.hpp"

#include <algorithm>
#include <map>
#include <thread>

#include "os/fail.hpp"
#include "runtime/in_flight_report.hpp"

namespace vigil::detail {
namespace {

using namespace std::chrono_literals;

void zero_cells(const ring& wire) {
  for (cell* each = wire.requests; each != reinterpret_cast<cell*>(wire.hints); ++each)
    arch::store_cell(each, {});
}

}  // namespace

reservations::reservations(runtime_core& core) : core_(core), rings_(core.memory().params().rings) {
  for (const std::uint32_t index : free_rings())
    arch::store_word(rings_[index].announced(), rings_.first_sequence);
}

const reservation& reservations::reserve(client_needs needs, ucred process,
                                         std::vector<unique_fd>& files) {
  const std::uint32_t all_rings = rings_.count - rings_.local_count;
  const std::uint32_t all_streams = core_.settings().listen.streams;
  if (needs.streams == client_needs::one_if_any) needs.streams = std::min(all_streams, 1U);
  // A client that has just gone may not have been noticed yet.
  const deadline soon = deadline_after(100ms);
  const deadline patience = deadline_after(1s);
  const deadline late = deadline_after(core_.settings().setup_timeout);
  for (std::unique_lock lock{mutex_};; lock.lock()) {
    std::vector<std::uint32_t> rings = free_rings();
    const stream_range streams = free_streams(needs.streams);
    const bool fits = needs.channels - 1 < rings.size() && streams.count == needs.streams;
    // Streams above those of a client that has just left would split the free ones for good.
    if (fits && (streams.count == 0 || !will_free_streams_below(streams.first) ||
                 steady_clock::now() >= patience)) {
      rings.resize(needs.channels);
      // From here on, the rings are shared until the client has left.
      for (const std::uint32_t ring : rings) files.push_back(core_.memory().file_of(ring).share());
      reservation& made = all_.emplace_back(reservation{process, std::move(rings), streams, 0});
      made.served_before = served(made);
      count_ = all_.size();
      lock.unlock();
      unpark(core_.current_phase());
      give_streams(made, streams);
      if (streams.count != 0) std::ignore = core_.await_new_lease();
      return made;
    }
    const bool may_fit = needs.channels - 1 < all_rings && needs.streams <= all_streams;
    const deadline end = std::ranges::any_of(all_, &reservation::is_being_wiped) ? late : soon;
    if (!fits && (!may_fit || steady_clock::now() >= end || core_.admission() != status::ok)) {
      if (needs.streams != 0 && !core_.settings().streams)
        fail("it asks for streams, but the server's requests have none; leave that option unset");
      if (needs.channels - 1 >= rings.size() && needs.streams <= all_streams) {
        fail(
            "it asks for {} of the server's {} channels, and {} are free; disconnect another "
            "client, or raise the server's listen.channels",
            needs.channels, all_rings, rings.size());
      }
      fail(
          "it asks for {} of the server's {} streams, and only {} in a row are free; ask for "
          "fewer, or raise the server's listen.streams",
          needs.streams, all_streams, streams.count);
    }
    lock.unlock();
    std::this_thread::sleep_for(1ms);
  }
}

void reservations::release(const reservation& own) {
  if (!await_unmapping(own)) return;
  std::unique_lock lock{mutex_};
  const auto place = find(own);
  place->is_being_wiped = true;
  lock.unlock();
  if (!wipe(own)) return;
  lock.lock();
  own.counts.add_to(departed_);
  all_.erase(place);
  count_ = all_.size();
}

/// A process that has only closed its socket, or a child of it, could still write to the rings.
bool reservations::has_left(const reservation& own) const {
  return std::ranges::none_of(
      own.rings, [&](std::uint32_t ring) { return core_.memory().file_of(ring).is_shared(); });
}

bool reservations::await_unmapping(const reservation& own) const {
  poll_until(deadline::max(), [&] { return core_.admission() != status::ok || has_left(own); });
  return core_.admission() == status::ok;
}

/// Returns false if the runtime ends first.
bool reservations::wipe(const reservation& own) {
  // The requests that the client has left behind still run, as those of a closed channel do.
  const auto has_next = [&](std::uint32_t index) {
    const ring wire = rings_[index];
    return is_sent_whole(wire, rings_.first_sequence + arch::load_word(wire.served));
  };
  for (deadline end = deadline_after(core_.settings().setup_timeout); waiting(own) != 0;) {
    const std::uint64_t before = served(own);
    if (!core_.await_new_lease()) return false;
    if (served(own) != before) {
      end = deadline_after(core_.settings().setup_timeout);
    } else if (std::ranges::none_of(own.rings, has_next) || steady_clock::now() >= end) {
      break;
    }
  }
  give_streams(own, {});
  for (const std::uint32_t index : own.rings) {
    zero_cells(rings_[index]);
    arch::store_word(rings_[index].ignores_copies(), 0);
  }
  if (!core_.await_new_lease()) return false;
  // The kernel may have replied since, but now it has nothing left to do there.
  for (const std::uint32_t index : own.rings) {
    const ring wire = rings_[index];
    zero_cells(wire);
    arch::store_word(wire.announced(), rings_.first_sequence + arch::load_word(wire.served));
  }
  for (;;) {
    try {
      core_.memory().streams().reset(own.streams);
      return true;
    } catch (const std::exception&) {
      // The driver may be stuck for a while, and no client may get the old states.
      if (poll_until(deadline_after(1s), [&] { return core_.admission() != status::ok; }))
        return false;
    }
  }
}

void reservations::give_streams(const reservation& own, stream_range streams) {
  if (own.streams.count == 0) return;
  for (const std::uint32_t ring : own.rings) core_.memory().give_streams(ring, streams);
}

void reservations::note_counts(const reservation& own, client_counts counts) {
  const std::scoped_lock lock{mutex_};
  find(own)->counts = counts;
}

void reservations::add_counts(vigil::stats& total) const {
  const std::scoped_lock lock{mutex_};
  client_counts{departed_.timeouts, departed_.failed, departed_.full}.add_to(total);
  for (std::uint32_t index = rings_.local_count; index < rings_.count; ++index)
    total.requests += arch::load_word(rings_[index].served);
  for (const reservation& each : all_) {
    each.counts.add_to(total);
    total.waiting += waiting(each);
  }
}

std::vector<client_summary> reservations::summaries() const {
  const std::scoped_lock lock{mutex_};
  std::vector<client_summary> clients;
  for (const reservation& each : all_) {
    if (each.is_being_wiped) continue;
    clients.push_back({static_cast<std::uint32_t>(each.process.pid), each.process.uid,
                       static_cast<std::uint32_t>(each.rings.size()), each.streams.count,
                       served(each) - each.served_before, waiting(each), each.counts});
  }
  return clients;
}

std::vector<std::uint32_t> reservations::free_rings() const {
  std::vector<std::uint32_t> free;
  for (std::uint32_t index = rings_.local_count; index < rings_.count; ++index) {
    const auto has_it = [&](const reservation& each) {
      return std::ranges::count(each.rings, index);
    };
    if (std::ranges::none_of(all_, has_it)) free.push_back(index);
  }
  return free;
}

/// The first that many in a row, or else the most that there are.
stream_range reservations::free_streams(std::uint32_t wanted) const {
  const std::uint32_t end = core_.settings().streams.value_or(0);
  std::map<std::uint32_t, std::uint32_t> taken{{end, 0}};
  for (const reservation& each : all_) {
    if (each.streams.count != 0) taken[each.streams.first] = each.streams.count;
  }
  stream_range longest{};
  for (std::uint32_t next = end - core_.settings().listen.streams;
       const auto& [first, count] : taken) {
    if (first - next >= wanted) return {next, wanted};
    if (first - next > longest.count) longest = {next, first - next};
    next = first + count;
  }
  return longest;
}

bool reservations::will_free_streams_below(std::uint32_t stream) const {
  return std::ranges::any_of(all_, [&](const reservation& each) {
    return each.streams.count != 0 && each.streams.first < stream && has_left(each);
  });
}

std::list<reservation>::iterator reservations::find(const reservation& own) {
  return std::ranges::find(all_, &own, [](const reservation& each) { return &each; });
}

std::uint64_t reservations::served(const reservation& own) const {
  std::uint64_t count = 0;
  for (const std::uint32_t index : own.rings) count += arch::load_word(rings_[index].served);
  return count;
}

std::uint64_t reservations::waiting(const reservation& own) const {
  std::uint64_t count = 0;
  for (const std::uint32_t index : own.rings) {
    const ring wire = placed_ring(rings_, index);
    count += count_unanswered(wire, arch::load_word(wire.announced()));
  }
  return count;
}

}  // namespace vigil::detail
