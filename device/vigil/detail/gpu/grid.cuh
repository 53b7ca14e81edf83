#pragma once

#include <vigil/detail/gpu/block_memory.cuh>

// Block 0 serves the ring and leads. The other blocks are the `grid` team, and run the jobs that it
// posts.
namespace vigil::detail::gpu {

/// In device memory.
template <class Traits>
struct grid_mailbox {
  /// The lease's number, a serial number and the job, so that no two posts in a row are equal.
  alignas(128) std::uint64_t post;
  alignas(128) std::uint32_t finished;
  alignas(128) typename Traits::main_scratch scratch;
  grid_scratch collectives;

  static __device__ __forceinline__ grid_mailbox& of(const lease_params& params) {
    return *static_cast<grid_mailbox*>(params.grid_memory);
  }
};

__device__ __forceinline__ std::uint32_t lease_of_post(std::uint64_t post) { return post >> 32; }
__device__ __forceinline__ std::uint32_t job_of_post(std::uint64_t post) { return post & 0xff; }

/// For one thread of the leader.
template <class Traits>
__device__ __forceinline__ void post_job(const server<Traits>& self, std::uint32_t job) {
  const std::uint32_t serial = ++self.shared.posted_jobs;
  arch::release_to_device();  // The request and the host's writes, to the acquire in
                              // run_posted_jobs.
  arch::store_word(&grid_mailbox<Traits>::of(self.params).post,
                   self.params.number << 32 | serial << 8 | job);
}

/// For one warp of the leader: has the team run the request in the mailbox.
template <class Request, class Traits>
__device__ __forceinline__ void run_on_grid(const server<Traits>& self) {
  constexpr std::uint32_t kind = Traits::template kind<Request>;
  if (lane() != 0) return;
  auto& mailbox = grid_mailbox<Traits>::of(self.params);
  // Here, it needs no sync of the grid.
  if ((self.params.initialised_kinds >> kind & 1) != 0) {
    initialise<typename Request::response>(mailbox.scratch.response);
  }
  post_job(self, kind);
  while (load_relaxed<cuda::thread_scope_device>(mailbox.finished) != gridDim.x - 1) {
  }
  arch::acquire_from_device();  // The response and effects, from the release in run_posted_jobs.
  mailbox.finished = 0;
}

/// For the other blocks: returns when the leader retires.
template <class Traits>
__device__ __forceinline__ void run_posted_jobs(const lease_params& params,
                                                const typename Traits::handler& handler) {
  auto& mailbox = grid_mailbox<Traits>::of(params);
  std::uint32_t& job = this_block<Traits>().job;
  if (threadIdx.x == 0) grid_position() = {blockIdx.x - 1, gridDim.x - 1, 0};

  for (std::uint64_t post = 0;;) {
    if (threadIdx.x == 0) {
      const std::uint64_t last = post;
      do {
        post = arch::load_word(&mailbox.post);
      } while (post == last || lease_of_post(post) != static_cast<std::uint32_t>(params.number));
      arch::acquire_from_device();  // The request and the host's writes, from the release in
                                    // post_job.
      job = job_of_post(post);
    }
    __syncthreads();
    if (job == job_retire) return;

    Traits::dispatch(job, [&]<class Request>() {
      if constexpr (Traits::template runs_on<Request> == scope::grid) {
        run_handler<Traits>(handler, {nullptr, params.control, &mailbox.collectives, 0},
                            mailbox.scratch.template request_as<Request>(), mailbox.scratch,
                            nullptr, 0);
        check_guard<Traits>(params);
      }
    });
    __syncthreads();
    if (threadIdx.x == 0) {
      arch::release_to_device();  // The response and effects, to the acquire in run_on_grid.
      atomicAdd(&mailbox.finished, 1);
    }
  }
}

}  // namespace vigil::detail::gpu
