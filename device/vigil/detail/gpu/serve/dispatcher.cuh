#pragma once

#include <vigil/detail/gpu/grid/queue_link.cuh>
#include <vigil/detail/gpu/serve/grid_leader.cuh>

namespace vigil::detail::gpu {

/// The warp that cuts the queue into batches, orders replicas to run them, and releases the
/// requests afterwards. Each of its first lanes speaks for a replica, which has up to two orders.
template <class Traits>
class dispatcher {
 public:
  __device__ explicit dispatcher(const server<Traits>& self) : self_(self) {}

  /// Returns once the block must leave the queue, and every batch has finished.
  __device__ __forceinline__ void serve() {
    expected_ = link_.finishes();
    send_team_to_queue(self_);
    for (;;) {
      // These reads are on their way while it looks at the queue.
      const std::uint32_t finishes = link_.finishes();
      const std::uint32_t ready_lease = link_.ready_lease();
      const std::uint32_t began = arch::short_cycles();
      bool leaves = false;
      do {
        leaves = any_lane(arch::load_shared(shared().exits) != 0);
        if (!leaves) dispatch();
      } while (uniform(!leaves && arch::short_cycles() - began < cycles_of_a_read));
      is_ready_ |= exists_ && ready_lease == link_.lease();
      release_finished(finishes);
      if (leaves && uniform(open_orders_ == 0)) break;
    }
    shared().orders[lane()] = orders_;
    if (lane() == 0) link_.send_if(true, {.first_ticket = ++shared().joins, .number = orders_ + 1});
  }

 private:
  static constexpr std::uint32_t blocks = grid_blocks_of<typename Traits::handler>;
  static constexpr std::uint32_t cycles_of_a_read = 400;
  /// After so many requests in a row that came alone, the lookouts serve them sooner.
  static constexpr std::uint32_t lone_requests_to_leave = 16;

  [[nodiscard]] __device__ queue_memory<Traits>& shared() const { return self_.shared.batches; }
  [[nodiscard]] __device__ batch_queue<arch, Traits>& queue() const { return shared().queue; }

  __device__ __forceinline__ void leave() const {
    arch::or_shared(shared().exits, lookouts_are_wanted);
  }

  /// Deals with the oldest requests in the queue, if it can. It never waits for more.
  __device__ __forceinline__ void dispatch() {
    const queue_entry own = queue().at(sent_ + lane());
    const std::uint32_t waiting = queue().back() - sent_;
    const queue_entry first{of_first_lane(own.bits)};
    if (!queue().is_for(first, sent_)) return;
    const auto alike_from = [&](std::uint32_t ticket, queue_entry entry) {
      return leading_lanes(queue().is_for(entry, ticket + lane()) &&
                           entry.action() == first.action());
    };
    std::uint32_t count = alike_from(sent_, own);
    if (first.action() == queue_entry::runs_alone) {
      shared().ring_to_serve = first.ring();
      return leave();
    }
    if (first.action() >= queue_entry::first_refusal) return refuse_requests(count, first.reason());
    for (std::uint32_t seen = warp_size; seen < Traits::max_batch && count == seen;
         seen += warp_size)
      count += alike_from(sent_ + seen, queue().at(sent_ + seen + lane()));
    count = min(count, Traits::max_batch);

    const std::uint32_t idle = __ballot_sync(all_lanes, is_ready_ && open_orders_ == 0);
    // A batch that waits behind another cannot grow, so it must be worth a pass already.
    const bool may_follow = is_ready_ && open_orders_ == 1 && count >= least(Traits::max_batch, 8U);
    const std::uint32_t oldest = __ballot_sync(all_lanes, may_follow && firsts_[0] == released_);
    const std::uint32_t busy = __ballot_sync(all_lanes, may_follow);
    const std::uint32_t able = idle != 0 ? idle : oldest != 0 ? oldest : busy;
    if (able == 0) return;
    count = min(count, share_of_replica(of_first_lane(waiting), __popc(idle)));
    send_order((able & -able) == 1U << lane(), count, first.action());

    const bool came_alone = count == 1 && !first.was_queued() && sent_ == released_;
    sent_ += count;
    arch::store_shared(shared().pipelines, first.was_queued() ? 1 : 0);
    lone_requests_ = came_alone ? lone_requests_ + 1 : 0;
    if (lone_requests_ == lone_requests_to_leave) leave();
  }

  __device__ __forceinline__ void send_order(bool is_chosen, std::uint32_t count,
                                             std::uint32_t kind) {
    link_.send_if(is_chosen, {.first_ticket = sent_,
                              .count = count,
                              .kind = kind,
                              .reloads = is_stale_,
                              .earlier_finishes = expected_ % 65536,
                              .number = orders_ + 1});
    if (!is_chosen) return;
    if (is_stale_) arch::and_shared(shared().stale_replicas, ~(1U << lane()));
    is_stale_ = false;
    ++orders_;
    expected_ += blocks;
    if (open_orders_++ == 0) firsts_[0] = sent_;
    firsts_[1] = sent_;
  }

  __device__ __forceinline__ void refuse_requests(std::uint32_t count, refusal reason) {
    using requests = queued_requests<Traits>;
    const std::uint32_t ticket = sent_ + min(lane(), count - 1);
    cell job;
    do {
      job = arch::load_cell(requests::row(self_.params, ticket));
    } while (any_lane(job.header.bits != requests::header_of(ticket).bits));
    if (lane() < count) refuse<arch>(std::bit_cast<grid_job>(job).reply(), reason);
    __syncwarp();
    sent_ += count;
  }

  /// Releases the requests before the oldest batch that is still running.
  __device__ __forceinline__ void release_finished(std::uint32_t finishes) {
    open_orders_ = exists_ ? (expected_ - finishes + blocks - 1) / blocks : 0;
    if (open_orders_ == 1) firsts_[0] = firsts_[1];
    if (sent_ == released_) return;
    const std::uint32_t count =
        fold_lanes((open_orders_ != 0 ? firsts_[0] : sent_) - released_,
                   [](std::uint32_t a, std::uint32_t b) { return min(a, b); });
    if (count == 0) return;
    arch::acquire_from_device();  // The batches' effects, from the release in run_job.
    std::uint32_t rings = 0;
    for (std::uint32_t i = lane(); i < count; i += warp_size)
      rings |= queue().release(released_ + i, self_.shared.list);
    __syncwarp();
    rings = fold_to_first_lane(rings, [](std::uint32_t a, std::uint32_t b) { return a | b; });
    released_ += count;
    if (lane() == 0) {
      queue().note_released(released_);
      self_.shared.list.note_use(rings);
    }
    __syncwarp();
  }

  const server<Traits>& self_;
  std::uint32_t sent_ = of_first_lane(queue().released());
  std::uint32_t released_ = sent_;
  std::uint32_t lone_requests_ = 0;
  // Of this lane's replica.
  const bool exists_ = lane() < self_.params.replicas;
  const queue_link<Traits> link_{self_.params, exists_ ? lane() : 0};
  bool is_ready_ = lane() == 0;
  bool is_stale_ = (shared().stale_replicas >> lane() & 1) != 0;
  std::uint32_t orders_ = shared().orders[lane()];
  std::uint32_t open_orders_ = 0;
  std::uint32_t expected_ = 0;    ///< Its count of finishes once they have all run.
  std::uint32_t firsts_[2] = {};  ///< The first tickets of its oldest open order, and its newest.
};

}  // namespace vigil::detail::gpu
