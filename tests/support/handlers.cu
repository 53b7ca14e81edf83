#include <stdexcept>
#include <vigil/start.hpp>
#include <vigil/timed.hpp>

#include "handler_waits.hpp"
#include "requests.hpp"

namespace test {
namespace {

struct Handler : Waiter {
  using Waiter::operator();
  vigil::view<const std::uint32_t> held;

  template <bool ReplyOnly>
  VIGIL_HOST_DEVICE void operator()(vigil::solo, const BasicEcho<ReplyOnly>& echo,
                                    words& out) const {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = echo.in[i] + 1;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Count& count, std::uint64_t& out) const {
    out = ++count.counter[0];
  }

  template <std::size_t Size>
  VIGIL_HOST_DEVICE void operator()(vigil::warp team, const Reverse<Size>& request,
                                    std::array<std::uint8_t, Size>& out) const {
    for (std::size_t i = team.rank(); i < Size; i += team.size()) out[i] = request.in[Size - 1 - i];
  }

  VIGIL_HOST_DEVICE void operator()(vigil::block team, const Resize& request,
                                    Resize::response& out) const {
    std::uint32_t mine = 0;
    for (std::size_t i = team.rank(); i < request.items.size(); i += team.size()) {
      mine += request.items[i];
    }
    const std::uint32_t total = team.reduce(mine);
    if (team.rank() == 0 && !out.resize(request.length)) team.fail(1);
    team.sync();
    // Adding shows a response that was not zeroed.
    for (std::uint32_t i = team.rank(); i < out.size(); i += team.size()) out[i] += total + i;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::warp team, const Copy& copy, vigil::done&) const {
    for (std::size_t i = team.rank(); i < copy.in.size(); i += team.size()) {
      copy.out[i] = copy.in[i] + 1;
    }
  }

  VIGIL_HOST_DEVICE void operator()(vigil::solo team, const Mark& mark, words& out) const {
    out[mark.index] = 1;
    if (!mark.fail) return;
    for (std::uint32_t& word : out) word = ~0U;
    team.fail(mark.code);
  }

  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Spin& spin, vigil::done&) const {
    spin_for(spin.nanoseconds);
  }

  VIGIL_HOST_DEVICE void operator()(vigil::warp team, [[maybe_unused]] const Crash& crash,
                                    int& out) const {
    if (team.rank() == 1) {
#ifdef __CUDA_ARCH__
      if (!crash.out_of_bounds) __trap();
      out = static_cast<int>(held[std::size_t{1} << 40]);
#else
      throw std::logic_error{"crashed on purpose"};
#endif
    }
    team.sync();
    if (team.rank() == 0) ++out;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Peek&, std::uint32_t& out) const {
    out = held[0];
  }
};

struct GpuOnly {
  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Peek&, std::uint32_t& out) const { out = 1; }
};

}  // namespace

runtime start(vigil::device where, const vigil::options& settings,
              const vigil::detail::overrides& fakes, vigil::view<const std::uint32_t> held) {
  return vigil::detail::start_with<TEST_REQUESTS>(where, Handler{{}, held}, settings, fakes);
}

vigil::launcher<Wait, Count> make_launcher(vigil::device gpu, const vigil::options& settings) {
  return vigil::make_launcher<Wait, Count>(gpu, Handler{}, settings);
}

vigil::runtime<Spin> start_timed(vigil::device where, vigil::handler_clock& clock) {
  return vigil::start<Spin>(where, vigil::timed{Handler{}, clock});
}

vigil::runtime<Peek> start_gpu_only(vigil::device where) {
  return vigil::start<Peek>(where, GpuOnly{});
}

}  // namespace test
