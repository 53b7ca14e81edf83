#include <algorithm>
#include <cub/block/block_reduce.cuh>
#include <numeric>

#include "../cuda_stream.hpp"
#include "option.hpp"

namespace {

constexpr unsigned threads = 512;

__global__ void price(const Price option, vigil::view<Sums> parts) {
  Sums mine;
  for (unsigned path = blockIdx.x * threads + threadIdx.x; path < option.paths;
       path += gridDim.x * threads) {
    mine = mine + option.simulate(path);
  }
  const Sums total = cub::BlockReduce<Sums, threads>{}.Sum(mine);
  if (threadIdx.x == 0) parts[blockIdx.x] = total;
}

}  // namespace

// Adding up the blocks on the host saves a second kernel.
Sums price_by_launch(const Price& option, vigil::view<Sums> parts) {
  static const sample::cuda_stream stream;
  parts = parts.subview(0, (option.paths + threads - 1) / threads);
  price<<<parts.size(), threads, 0, stream.get()>>>(option, parts);
  stream.wait();
  return std::accumulate(parts.begin(), parts.end(), Sums{});
}
