#pragma once

#include <algorithm>
#include <atomic>
#include <boost/lockfree/stack.hpp>
#include <cstdint>
#include <deque>
#include <memory>
#include <thread>
#include <vector>
#include <vigil/detail/client/client.hpp>
#include <vigil/detail/protocol/descriptor.hpp>
#include <vigil/options.hpp>

#include "runtime/waiting_line.hpp"

namespace vigil::detail {

/// A runtime's clients, and which of them nobody is using.
///
/// Each thread returns clients to a list of its own and looks there first, so that threads which
/// call at the same time keep to their own channels and cache lines. Of those that find none, a few
/// spin for a while. The rest sleep in lines, so that the callers keep their cores, and a thread at
/// the front of one goes before all others.
class channel_pool {
 public:
  channel_pool(const ring_table& rings, std::span<const request_kind> kinds,
               std::atomic<phase>& runtime_phase, const options& settings);

  /// Returns null, and the reason in `refusal`, if no client can be had in time.
  [[nodiscard]] client* take(waiter& wait, status& refusal);
  void put_back(client& end);

  /// Clients that a `channel` has, and that are therefore not worth waiting for.
  std::atomic<std::size_t> open{0};

  [[nodiscard]] const std::deque<client>& clients() const { return clients_; }

 private:
  using free_list = boost::lockfree::stack<client*, boost::lockfree::fixed_sized<true>>;

  [[nodiscard]] free_list& own_list();
  [[nodiscard]] client* take_spinning(waiter& wait);
  [[nodiscard]] client* take_in_turn(waiter& wait);
  [[nodiscard]] bool is_hopeless() const;
  [[nodiscard]] client* try_take();
  [[nodiscard]] client* take_lagging();

  std::deque<client> clients_;
  std::vector<std::unique_ptr<free_list>> free_lists_;
  /// Newcomers take the lists in turn, whoever had them. That only affects speed.
  std::vector<std::atomic<std::thread::id>> owners_;
  std::atomic<std::size_t> newcomers_{0};
  wait_policy policy_;
  unsigned most_spinning_ = std::max(1U, std::thread::hardware_concurrency() / 4);
  std::atomic<unsigned> spinning_{0};
  /// Several, joined in turn, because a line moves only as fast as a thread wakes up.
  std::vector<waiting_line> lines_{std::size_t{4} * most_spinning_};
  std::atomic<std::size_t> sleepers_ever_{0};
  std::atomic<unsigned> fronts_waiting_{0};
  free_list never_used_;
  /// Clients with abandoned requests in flight, which a new request would have to wait behind.
  free_list lagging_;
};

}  // namespace vigil::detail
