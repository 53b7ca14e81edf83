#pragma once

#include <cstdint>
#include <vigil/detail/gpu_station.cuh>
#include <vigil/detail/gpu_team.cuh>

// Block 0 serves the channel and leads. The other blocks are the `grid` team, and take its orders.
namespace vigil::detail::gpu {

/// In device memory.
template <class Blueprint>
struct grid_hall {
  /// The lease's number, a serial number and the job, so that no two orders in a row are equal.
  alignas(128) std::uint64_t order;
  alignas(128) std::uint32_t finished;
  alignas(128) typename Blueprint::main_desk desk;
  grid_meeting meeting;

  static __device__ __forceinline__ grid_hall& of(const lease_plan& plan) {
    return *static_cast<grid_hall*>(plan.grid_memory);
  }
};

__device__ __forceinline__ std::uint32_t lease_of_order(std::uint64_t order) { return order >> 32; }
__device__ __forceinline__ std::uint32_t job_of_order(std::uint64_t order) { return order & 0xff; }

/// For one thread of the leader.
template <class Blueprint>
__device__ __forceinline__ void give_order(const server<Blueprint>& self, std::uint32_t job) {
  const std::uint32_t serial = ++self.shared.grid_orders;
  release_to_device();  // The request and the host's writes, to the acquire in follow_orders.
  store_word(&grid_hall<Blueprint>::of(self.plan).order,
             self.plan.number << 32 | serial << 8 | job);
}

/// For one warp of the leader: has the team run the request on the hall's desk.
template <class Blueprint>
__device__ __forceinline__ void run_on_grid(const server<Blueprint>& self, std::uint32_t kind) {
  if (lane() != 0) return;
  auto& hall = grid_hall<Blueprint>::of(self.plan);
  give_order(self, kind);
  while (racy(hall.finished) != gridDim.x - 1) {
  }
  acquire_from_device();  // The response and effects, from the release in follow_orders.
  hall.finished = 0;
}

/// For the other blocks: returns when the leader retires.
template <class Blueprint>
__device__ __forceinline__ void follow_orders(const lease_plan& plan,
                                              const typename Blueprint::handler& handler) {
  auto& hall = grid_hall<Blueprint>::of(plan);
  std::uint32_t& job = dynamic_shared<station<Blueprint>>().job;
  if (threadIdx.x == 0) membership() = {blockIdx.x - 1, gridDim.x - 1, 0};

  for (std::uint64_t order = 0;;) {
    if (threadIdx.x == 0) {
      const std::uint64_t last = order;
      do {
        order = load_word(&hall.order);
      } while (order == last || lease_of_order(order) != static_cast<std::uint32_t>(plan.number));
      acquire_from_device();  // The request and the host's writes, from the release in give_order.
      job = job_of_order(order);
    }
    __syncthreads();
    if (job == job_retire) return;

    Blueprint::dispatch(job, [&]<class Request>() {
      if constexpr (Blueprint::template runs_on<Request> == scope::grid) {
        run_handler<Request>(handler, {nullptr, plan.control, &hall.meeting, 0}, hall.desk,
                             static_cast<no_state*>(nullptr));
      }
    });
    __syncthreads();
    if (threadIdx.x == 0) {
      release_to_device();  // The response and effects, to the acquire in run_on_grid.
      atomicAdd(&hall.finished, 1);
    }
  }
}

}  // namespace vigil::detail::gpu
