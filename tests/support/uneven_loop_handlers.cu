#include <vigil/start.hpp>

#include "cuda_requests.hpp"
#include "uneven_loop_requests.hpp"

// After loops like these, ptxas can let a part of a warp pass a barrier. See `opaque_true`.
namespace test {
namespace {

struct PlainLoop {
  TEST_OPERATOR void operator()(vigil::grid team, const RaiseWords& request,
                                std::uint32_t& stale) const {
    std::uint32_t* words = &request.words[team.block_index() * uneven_count];
    const std::uint32_t raised = words[uneven_count - 1] + 1;
    __syncthreads();
#pragma unroll 1
    for (std::uint32_t i = threadIdx.x; i < uneven_count; i += blockDim.x) ++words[i];
    __syncthreads();
    if (words[uneven_count - 1] != raised) atomicAdd(&stale, 1);
  }
};

struct NestedLoop {
  TEST_OPERATOR void operator()(vigil::grid team, const RaiseWords& request,
                                std::uint32_t& stale) const {
    const vigil::block threads = team.block();
    std::uint32_t* words = &request.words[team.block_index() * uneven_count];
    const std::uint32_t first = words[uneven_count - 1];
    for (std::uint32_t round = 1; team.reduce(round, vigil::maximum{}) <= request.rounds; ++round) {
#pragma unroll 1
      for (std::uint32_t i = threads.rank(); i < uneven_count; i += threads.size()) ++words[i];
      threads.sync();
      if (words[uneven_count - 1] != first + round) atomicAdd(&stale, 1);
    }
  }
};

}  // namespace

vigil::runtime<RaiseWords> start_plain_loop(vigil::device where) {
  return vigil::start<RaiseWords>(where, PlainLoop{}, {.grid_blocks = uneven_blocks});
}

vigil::runtime<RaiseWords> start_nested_loop(vigil::device where) {
  return vigil::start<RaiseWords>(where, NestedLoop{}, {.grid_blocks = uneven_blocks});
}

}  // namespace test
