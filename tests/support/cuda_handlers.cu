#include <cmath>
#include <cstdio>
#include <vigil/start.hpp>

#include "cuda_requests.hpp"

namespace test {
namespace {

__device__ int global;

struct Undeclared {
  template <bool OnBlock>
  TEST_OPERATOR void operator()(std::conditional_t<OnBlock, vigil::block, vigil::solo> team,
                                const FillScratch<OnBlock>& request, std::uint64_t& out) const {
    extern __shared__ std::uint32_t scratch[];
    const FillScratch<OnBlock> fill = request;
    for (auto i = team.rank(); i < fill.words; i += team.size()) scratch[i] = fill.first + i;
    team.sync();
    std::uint64_t mine = 0;
    for (auto i = team.rank(); i < fill.words; i += team.size())
      mine += scratch[fill.words - 1 - i];
    const std::uint64_t total = team.reduce(mine);
    if (team.rank() == 0) out = total;
  }
};

struct Declared : Undeclared {
  static constexpr std::size_t scratch_bytes = scratch_words * sizeof(std::uint32_t);
};

struct GlobalReader {
  TEST_OPERATOR void operator()(vigil::solo, const ReadGlobal& request, int& out) const {
    // The maths library's own tables must not count as the file's constants.
    out = global + static_cast<int>(sin(global * 1e10) * exp(-log(global + 9.0)));
    if (request.print) printf("the global is %d\n", out);
  }
};

}  // namespace

vigil::runtime<TEST_SCRATCH_REQUESTS> start_with_scratch(vigil::device gpu) {
  return vigil::start<TEST_SCRATCH_REQUESTS>(gpu, Declared{});
}

vigil::launcher<TEST_SCRATCH_REQUESTS> launch_with_scratch(vigil::device gpu) {
  return vigil::make_launcher<TEST_SCRATCH_REQUESTS>(gpu, Declared{});
}

vigil::runtime<TEST_SCRATCH_REQUESTS> start_without_scratch(vigil::device gpu) {
  return vigil::start<TEST_SCRATCH_REQUESTS>(gpu, Undeclared{});
}

vigil::runtime<ReadGlobal> start_global_reader(vigil::device gpu) {
  return vigil::start<ReadGlobal>(gpu, GlobalReader{});
}

void set_global(int value) {
  cudaMemcpyToSymbol(global, &value, sizeof value);
  cudaStreamSynchronize(nullptr);
}

}  // namespace test
