#include <stdexcept>
#include <vigil/start.hpp>

#include "handler_waits.hpp"
#include "step_requests.hpp"

namespace test {
namespace {

template <on Team>
using team_of = std::conditional_t<
    Team == on::solo, vigil::solo,
    std::conditional_t<Team == on::warp, vigil::warp,
                       std::conditional_t<Team == on::block, vigil::block, vigil::grid>>>;

struct PlainStepper : Waiter {
  using Waiter::operator();
  using stream_state = step_state;

  template <on Team, bool Latest>
  VIGIL_HOST_DEVICE void operator()(team_of<Team> team, const PlainStep<Team, Latest>& step,
                                    step_answer& out, stream_state& own) const {
    if (team.rank() == 0) out.count += own.count;
    team.sync();
    if (team.rank() + 1 != team.size()) return;
    ++own.count;
    ++out.initial;
    if (!step.journal.empty()) out.place = step.journal[0]++;
  }
};

struct Integrator : PlainStepper {
  using PlainStepper::operator();
  using state = std::uint32_t;

  template <bool Latest>
  VIGIL_HOST_DEVICE void operator()(vigil::solo, const BasicIntegrate<Latest>& request,
                                    std::uint32_t& out, state& total) const {
    out = total += request.value;
  }
};

template <unsigned Blocks, unsigned MaxBatch>
struct BatchStepper : PlainStepper {
  using PlainStepper::operator();
  static constexpr unsigned grid_blocks = Blocks;
  static constexpr unsigned max_batch = MaxBatch;

  struct resident {
    std::uint32_t model;
  };
  struct registers {
    std::uint32_t model;
  };

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& data, registers& own) const {
    fill(team, data, own, 1);
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const SwapModel& swap, vigil::done&,
                                    resident& data, registers& own) const {
    fill(team, data, own, swap.model);
    if (team.rank() == 0 && !swap.runs.empty()) ++swap.runs[0];
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, vigil::batch<AskModel> asks,
                                    const resident& data, const registers& own) const {
    const std::uint32_t model = agreed_model(team, data, own);
    for (unsigned i = team.rank(); i < asks.size(); i += team.size()) asks.response(i) += model;
  }

  /// One block answers and another counts, so that each batch must see the other's writes. The
  /// answers are added to the responses, which shows one that was not value-initialised.
  template <reply Reply, bool Latest>
  VIGIL_HOST_DEVICE void operator()(vigil::grid team,
                                    vigil::batch<BatchStep<Reply, Latest>, stream_state> steps,
                                    const resident& data, const registers& own) const {
    const vigil::block block = team.block();
    const bool answers = team.block_index() == (Reply == reply::from_first_block ? 0 : Blocks - 1);
    const bool counts = team.block_index() == 1;
    if (counts) misbehave(block, steps);
    for (unsigned i = block.rank(); answers && i < steps.size(); i += block.size())
      steps.response(i).count += steps.state(i).count;

    const std::uint32_t model = agreed_model(team, data, own);
    for (unsigned i = block.rank(); i < steps.size(); i += block.size()) {
      if (counts) ++steps.state(i).count;
      if (answers) answer(team, steps, i, model);
      if (Reply == reply::from_first_block && !answers) spoil(steps, i);
    }
    if (!answers || block.rank() != 0) return;
    for (unsigned i = 0; i < steps.size(); ++i) {
      if (!steps[i].journal.empty()) steps.response(i).place += steps[i].journal[0]++;
    }
  }

 private:
  static VIGIL_HOST_DEVICE void fill(vigil::grid team, resident& data, registers& own,
                                     std::uint32_t model) {
    own.model = model;
    if (team.block().rank() == 0) data.model = model;
  }

  static VIGIL_HOST_DEVICE std::uint32_t agreed_model(vigil::grid team, const resident& data,
                                                      const registers& own) {
    const bool agree = team.all_reduce(data.model + own.model) == 2 * team.size() * data.model;
    return agree ? data.model : 0;
  }

  template <class Batch>
  static VIGIL_HOST_DEVICE void answer(vigil::grid team, const Batch& steps, unsigned i,
                                       std::uint32_t model) {
    step_answer& out = steps.response(i);
    out.model += model;
    out.batch_size += steps.size();
    ++out.initial;
    for (unsigned other = 0; other < steps.size(); ++other) {
      out.senders |= steps[other].sender;
      if (other != i && steps[other].stream == steps[i].stream) ++out.twins;
    }
    if (steps[i].goes_wrong == mishap::fails)
      steps.fail(i, failure_code + static_cast<int>(steps[i].stream));
    if (steps[i].goes_wrong == mishap::fails_batch) team.fail(failure_code);
  }

  /// None of this may reach the caller if the first block replies.
  template <class Batch>
  static VIGIL_HOST_DEVICE void spoil(const Batch& steps, unsigned i) {
    steps.response(i).initial = -1;
    steps.fail(i, -1);
  }

  template <class Batch>
  static VIGIL_HOST_DEVICE void misbehave(vigil::block block, const Batch& steps) {
    if (block.rank() == 0 && steps[0].linger_ns != 0) spin_for(steps[0].linger_ns);
    for (unsigned i = 0; i < steps.size(); ++i) {
      if (steps[i].goes_wrong == mishap::awaits_stop) {
        if (block.rank() == 0) raise(steps[i].gate[1]);
        while (!block.stop_requested()) {
        }
      }
#ifdef __CUDA_ARCH__
      if (steps[i].goes_wrong == mishap::traps) __trap();
#else
      if (steps[i].goes_wrong == mishap::traps) throw std::logic_error{"trapped on purpose"};
#endif
    }
  }
};

using ClusterStepper = BatchStepper<in_cluster.blocks, in_cluster.max_batch>;
using LargeStepper = BatchStepper<beyond_cluster.blocks, beyond_cluster.max_batch>;

}  // namespace

batch_runtime start_batch_steps(vigil::device where, batch_shape shape,
                                const vigil::options& settings,
                                const vigil::detail::overrides& fakes) {
  const auto start_with = [&](auto handler) {
    return vigil::detail::start_with<TEST_BATCH_STEPS>(where, vigil::with_state_access{handler},
                                                       settings, fakes);
  };
  return shape.blocks == in_cluster.blocks ? start_with(ClusterStepper{})
                                           : start_with(LargeStepper{});
}

vigil::launcher<Step, QuickStep, SwapModel> launch_batch_steps(vigil::device gpu, batch_shape shape,
                                                               const vigil::options& settings) {
  const auto launch = [&](auto handler) {
    return vigil::make_launcher<Step, QuickStep, SwapModel>(gpu, handler, settings);
  };
  return shape.blocks == in_cluster.blocks ? launch(ClusterStepper{}) : launch(LargeStepper{});
}

vigil::runtime<TEST_TEAM_STEPS> start_team_steps(vigil::device where,
                                                 const vigil::options& settings) {
  return vigil::start<TEST_TEAM_STEPS>(where, PlainStepper{}, settings);
}

vigil::runtime<TEST_SOLO_STEPS> start_solo_steps(vigil::device where,
                                                 const vigil::options& settings) {
  return vigil::start<TEST_SOLO_STEPS>(where, vigil::with_state_access{Integrator{}}, settings);
}

}  // namespace test
