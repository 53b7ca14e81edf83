#include <stdexcept>
#include <vigil/matrix.hpp>
#include <vigil/start.hpp>

#include "wide_requests.hpp"

namespace test {
namespace {

template <unsigned Blocks>
struct Wide {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;

  struct resident {
    vigil::matrix<__half, wide_middle, wide_inputs, Blocks> first;
    vigil::matrix<float, wide_outputs, wide_middle, Blocks> second;
    vigil::matrix<float, wide_outputs, wide_middle, 1> whole_second;
    unsigned model;
  };
  using registers = vigil::register_matrix<__half, wide_middle, wide_inputs, Blocks, 2>;

  using block_state = wide_state;

  static VIGIL_HOST_DEVICE void fill(vigil::grid team, resident& data, registers& stack,
                                     unsigned model) {
    const auto weight = [=](unsigned row, unsigned column) {
      return static_cast<float>(wide_weight(model, row, column));
    };
    data.first.load(team, weight);
    data.second.load(team, weight);
    data.whole_second.load(team, weight);
    stack.load(team, weight);
    if (team.block().rank() == 0) data.model = model;
  }

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& data, registers& stack) const {
    fill(team, data, stack, 1);
  }

  VIGIL_HOST_DEVICE void prepare(vigil::grid team, const resident& data, block_state& own) const {
    const bool counts = team.rank() + 1 == team.size();
    const std::uint64_t seen = team.all_reduce(counts ? own.steps + data.model : 0);
    if (team.block().rank() == 0) own.prepared = seen;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const WideStep& step, wide_answer& out,
                                    const resident& data, block_state& own) const {
    const vigil::block block = team.block();
    const auto [first, last] = team.share(wide_inputs);
    for (unsigned i = first + block.rank(); i < last; i += block.size()) {
      own.input[i] = static_cast<float>(step.input[i]);
    }
    data.first.gather_and_multiply(team, own.input,
                                   [&](unsigned row, float sum) { own.middle[row] = sum; });
    team.all_gather(own.middle);
    data.second.multiply(team, own.middle,
                         [&](unsigned row, float sum) { out.product[row] = sum; });

    const std::uint64_t steps = team.all_reduce(block.rank() == 0 ? ++own.steps : 0);
    std::uint32_t mine = 0;
    for (std::size_t i = block.rank(); i < step.items.size(); i += block.size())
      mine += step.items[i];
    const std::uint32_t echo = team.all_reduce(block.reduce(mine), vigil::minimum{});
    if (team.block_index() == team.blocks() / 2 && block.rank() == 0) {
      out.steps += steps;
      out.prepared = own.prepared;
      out.echo = echo;
    }
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const WideQuick& quick, quick_answer& out,
                                    const resident& data, block_state& own,
                                    const registers& stack) const {
    const bool counts = team.block().rank() == 0;
    const auto mark = [&](unsigned block, unsigned serial) -> std::uint32_t& {
      return quick.marks[block % Blocks * 2 + serial % 2];
    };
    const bool stale = counts && mark(team.block_index() + 1, quick.serial - 1) != quick.serial - 1;
    const std::uint32_t missed = team.all_reduce(stale ? 1 : 0);
    if (counts) out.stale = missed;
    stack.multiply(team, quick.input, [&](unsigned row, float upper, float lower) {
      own.middle[row] = upper - lower;
    });
    data.whole_second.gather_and_multiply(team, own.middle,
                                          [&](unsigned row, float sum) { out.product[row] = sum; });
    if (counts) mark(team.block_index(), quick.serial) = quick.serial;
    if (counts && team.block_index() != 0) out.initial = 0;
    if (quick.error != 0) team.fail(quick.error + static_cast<int>(team.block_index()));
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const WideSwap& swap, vigil::done&,
                                    resident& data, registers& stack) const {
    fill(team, data, stack, swap.model);
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const WideStall& stall, int& out) const {
    while (team.block_index() == 1 && !team.block().stop_requested()) {
#ifdef __CUDA_ARCH__
      if (stall.trap) __trap();
#else
      if (stall.trap) throw std::logic_error{"trapped on purpose"};
#endif
    }
    const int blocks = team.all_reduce(team.block().rank() == 0 ? 1 : 0);
    if (team.rank() == 0) out = blocks;
  }
};

template <unsigned Blocks>
auto start_with(vigil::device where, const vigil::options& settings) {
  return vigil::start<TEST_WIDE_REQUESTS>(where, vigil::with_state_access{Wide<Blocks>{}},
                                          settings);
}

}  // namespace

vigil::runtime<TEST_WIDE_REQUESTS> start_wide(vigil::device where, unsigned blocks,
                                              const vigil::options& settings) {
  if (blocks == 5) return start_with<5>(where, settings);
  return (blocks == 16 ? start_with<16> : start_with<40>)(where, settings);
}

vigil::launcher<WideStep, WideQuick, WideSwap> launch_wide(vigil::device gpu, unsigned blocks) {
  return blocks == 5 ? vigil::make_launcher<WideStep, WideQuick, WideSwap>(gpu, Wide<5>{})
                     : vigil::make_launcher<WideStep, WideQuick, WideSwap>(gpu, Wide<40>{});
}

}  // namespace test
