#include <vigil/start.hpp>

#include "mixed_requests.hpp"

namespace test {
namespace {

template <unsigned Blocks, unsigned Threads>
struct Mixed {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;
  static constexpr unsigned block_threads = Threads;

  template <vigil::detail::scope Team, std::size_t Capacity>
  VIGIL_HOST_DEVICE void operator()(std::type_identity_t<vigil::team<Team>> team,
                                    const CountedSum<Team, Capacity>& request,
                                    counted_sum& out) const {
    std::uint32_t own = 0;
    for (std::size_t i = team.rank(); i < request.items.size(); i += team.size())
      own += request.items[i];
    const std::uint32_t sum = team.reduce(own);
    if (team.rank() != 0) return;
    for (const std::uint64_t began = now_ns(); now_ns() - began < request.pause_ns;) {
    }
    out = {++request.counter[0], sum};
  }

  static VIGIL_HOST_DEVICE std::uint64_t now_ns() {
#ifdef __CUDA_ARCH__
    return vigil::detail::gpu::arch::nanoseconds();
#else
    return vigil::detail::cpu::arch::nanoseconds();
#endif
  }
};

template <class Handler>
mixed_runtime start_with(vigil::device where, const vigil::options& settings) {
  using namespace vigil::detail;
  const Handler handler;
  const typename state_of<Handler>::type state{};
  return mixed_runtime{start_runtime(
      {describe<true, Handler, TEST_MIXED_REQUESTS>(where), &handler, &state, nullptr}, where,
      settings, {})};
}

}  // namespace

mixed_runtime start_mixed(vigil::device where, unsigned blocks, const vigil::options& settings) {
  return (blocks == 3 ? start_with<Mixed<3, 256>> : start_with<Mixed<17, 64>>)(where, settings);
}

}  // namespace test
