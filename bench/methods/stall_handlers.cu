#include <cuda/std/chrono>
#include <vigil/start.hpp>

#include "stall_handlers.hpp"

namespace bench {
namespace {

using Add = AddOne<small_payload_bytes, true>;

VIGIL_HOST_DEVICE void nap(std::uint64_t nanoseconds) {
  using clock = cuda::std::chrono::system_clock;
  for (const auto end = clock::now() + cuda::std::chrono::nanoseconds(nanoseconds);
       clock::now() < end;) {
  }
}

__global__ void nap_kernel(std::uint64_t nanoseconds) { nap(nanoseconds); }

template <class Team>
struct NappingAdder {
  VIGIL_HOST_DEVICE void operator()(Team team, const Add& request, Add::response& out) const {
    for (std::uint32_t i = team.rank(); i < out.size(); i += team.size())
      out[i] = request.words[i] + 1;
  }
  VIGIL_HOST_DEVICE void operator()(Team, const Nap& request, vigil::done&) const {
    nap(request.nanoseconds);
  }
};

struct WideNappingAdder : NappingAdder<vigil::grid> {
  static constexpr unsigned grid_blocks = 8;
  using resident = std::array<std::byte, 128 << 10>;
  VIGIL_HOST_DEVICE void load(vigil::grid, resident&) const {}
};

}  // namespace

napping_adder start_napping_adder(vigil::device gpu, bool wide, const vigil::options& settings) {
  return wide ? vigil::start<Add, Nap>(gpu, WideNappingAdder{}, settings)
              : vigil::start<Add, Nap>(gpu, NappingAdder<vigil::warp>{}, settings);
}

void launch_nap(std::chrono::nanoseconds length, cudaStream_t stream) {
  nap_kernel<<<1, 1, 0, stream>>>(length.count());
}

}  // namespace bench
