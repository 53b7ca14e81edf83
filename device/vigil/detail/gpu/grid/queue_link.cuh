#pragma once

#include <vigil/detail/gpu/grid/grid_mailbox.cuh>
#include <vigil/detail/server/batch_queue.hpp>

// How batches reach a replica. The leader copies each admitted request to L2, and sends the replica
// an order that names a run of tickets. All of that travels as stamped cells, and needs no fence.
namespace vigil::detail::gpu {

/// In device memory. A ticket's cells have it as their header. Each writes them all, so that no
/// cell lives to see its header again.
template <class Traits>
struct queued_requests {
  /// A `grid_job` with the reply's place, and then the request.
  alignas(128) cell rows[queue_capacity][round_up(1 + Traits::batch_cells, 8)];

  static __device__ __forceinline__ cell* row(const lease_params& params, std::uint32_t ticket) {
    return static_cast<queued_requests*>(params.queue_memory)->rows[ticket % queue_capacity];
  }
  /// Zeroed memory does not match the first tickets.
  static __device__ __forceinline__ cell_header header_of(std::uint32_t ticket) {
    return cell_header{~ticket};
  }
};

/// One cell.
struct alignas(16) batch_order {
  /// With a count of zero, it says to leave the queue. This is then how often the replica has
  /// joined it, because that order stays in its place until the next one replaces it.
  std::uint32_t first_ticket;
  std::uint32_t count : 9;
  std::uint32_t kind : 6;
  std::uint32_t reloads : 1;  ///< The first replica has saved a new `resident`.
  /// What `batches_finished` is once every block has finished the order before.
  std::uint32_t earlier_finishes : 16;
  std::uint32_t lease;
  std::uint32_t number;  ///< From 1, in this lease and replica.

  [[nodiscard]] __device__ __forceinline__ cell as_cell() const {
    cell whole;
    memcpy(&whole, this, sizeof whole);
    return whole;
  }
  static __device__ __forceinline__ batch_order of(const cell& whole) {
    batch_order order;
    memcpy(&order, &whole, sizeof order);
    return order;
  }
};

template <class Traits>
class queue_link {
 public:
  __device__ queue_link(const lease_params& params, std::uint32_t replica)
      : params_(params), mailbox_(grid_mailbox<Traits>::of(params.grid_memory, replica)) {}

  // For one thread of the leader.

  __device__ __forceinline__ void send_if(bool wanted, batch_order order) const {
    order.lease = lease();
    arch::store_cell_if(wanted, place_of(order.number), order.as_cell());
  }
  [[nodiscard]] __device__ __forceinline__ std::uint32_t finishes() const {
    return load_from_device(mailbox_.batches_finished);
  }
  [[nodiscard]] __device__ __forceinline__ std::uint32_t ready_lease() const {
    return load_from_device(mailbox_.ready_lease);
  }
  [[nodiscard]] __device__ std::uint32_t lease() const {
    return static_cast<std::uint32_t>(params_.number);
  }

  // For a block of the replica.

  /// For one thread of the replica. Until then it gets no batch, as it may be waiting for room.
  __device__ __forceinline__ void report_ready() const {
    store_to_device(mailbox_.ready_lease, lease());
  }

  /// For every thread: waits for that order, and for the other blocks to finish the one before.
  __device__ __forceinline__ batch_order await_order(std::uint32_t number, std::uint32_t joins,
                                                     member_memory<Traits>& own) const {
    if (uniform(warp_index() == 0)) {
      for (bool may_begin = false; !may_begin;) {
        const cell seen = arch::load_cell(place_of(number));
        const std::uint32_t finished = finishes();
        const batch_order order = batch_order::of(seen);
        const bool is_due = order.count == 0
                                ? order.first_ticket == joins
                                : static_cast<std::int16_t>(finished - order.earlier_finishes) >= 0;
        if (lane() == 0) own.order = seen;
        may_begin =
            any_lane(lane() == 0 && order.number == number && order.lease == lease() && is_due);
      }
    }
    __syncthreads();
    return batch_order::of(own.order);
  }

  /// For every thread: copies the order's requests to `own`, and syncs the block.
  template <class Request>
  __device__ __forceinline__ void fetch(const batch_order& order,
                                        member_memory<Traits>& own) const {
    constexpr std::uint32_t cells = 1 + cells_of<Request>;
    constexpr std::uint32_t in_flight =
        least((Traits::max_batch * cells - 1) / Traits::threads + 1, 5U);
    using queue = queued_requests<Traits>;
    const std::uint32_t end = order.count * cells;
    for (std::uint32_t base = threadIdx.x; base < end; base += in_flight * Traits::threads) {
      cell seen[in_flight];
      for (bool whole = false; !whole;) {
        whole = true;
#pragma unroll
        for (std::uint32_t k = 0; k < in_flight; ++k) {
          const std::uint32_t i = base + k * Traits::threads;
          const std::uint32_t ticket = order.first_ticket + i / cells;
          seen[k] = i < end ? arch::load_cell(queue::row(params_, ticket) + i % cells)
                            : cell{{}, queue::header_of(ticket)};
        }
#pragma unroll
        for (std::uint32_t k = 0; k < in_flight; ++k) {
          const std::uint32_t ticket = order.first_ticket + (base + k * Traits::threads) / cells;
          whole &= seen[k].header.bits == queue::header_of(ticket).bits;
        }
      }
#pragma unroll
      for (std::uint32_t k = 0; k < in_flight; ++k) {
        const std::uint32_t i = base + k * Traits::threads;
        if (i >= end) break;
        if (i % cells == 0) {
          own.jobs[i / cells] = std::bit_cast<grid_job>(seen[k]);
        } else {
          put_cell(own.scratch.request + i / cells * batch_pitch<Request>, i % cells - 1, seen[k]);
        }
      }
    }
    __syncthreads();
  }

  /// For one warp, after the release of the block's effects.
  __device__ __forceinline__ void report_finished() const {
    if (lane() == 0) atomicAdd(&mailbox_.batches_finished, 1);
  }

 private:
  [[nodiscard]] __device__ cell* place_of(std::uint32_t number) const {
    return &mailbox_.orders[params_.number % 2][number % 2];
  }

  const lease_params& params_;
  grid_mailbox<Traits>& mailbox_;
};

}  // namespace vigil::detail::gpu
