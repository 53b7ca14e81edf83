#include "../../samples/workloads/lstm/cpu.hpp"
#include "../../samples/workloads/lstm/network.hpp"
#include "../../samples/workloads/thread_counts.hpp"
#include "methods.cuh"
#include "sequences.hpp"

namespace bench {
namespace {

template <class Model, unsigned Blocks>
struct Sequence : Sequences<Model> {
  using request = lstm::Step<Model>;
  using Network = lstm::Network<Model, Blocks>;
  using Recurrent = Network::Recurrent;
  mutable vigil::buffer<Recurrent> recurrent;

  explicit Sequence(vigil::device where)
      : Sequences<Model>(where, 1, 16),
        recurrent(vigil::buffer<Recurrent>::on_device(where, std::size_t{Blocks} * Model::layers)) {
  }
};

/// With `pausing`, the recurrent products are not timed.
template <class Problem, class Model>
class cpu_network final : public problem_caller<Problem> {
 public:
  cpu_network(std::shared_ptr<const Problem> problem, unsigned threads, bool pausing)
      : problem_caller<Problem>(std::move(problem)), threads_(threads), pausing_(pausing) {}

  void before(std::size_t index) override {
    if (this->is_first(index)) network_ = lstm::CpuNetwork<Model>{threads_};
    if (pausing_) network_.prepare(this->problem_->model[0]);
  }
  void call(std::size_t index) override {
    if (!pausing_) network_.prepare(this->problem_->model[0]);
    this->answer_ = network_.step(this->problem_->model[0], this->input(index));
  }

 private:
  unsigned threads_;
  bool pausing_;
  lstm::CpuNetwork<Model> network_{threads_};
};

template <class Model, unsigned Blocks>
lstm_workloads make_workloads(vigil::device where) {
  using Problem = Sequence<Model, Blocks>;
  using Reset = vigil::reset_state<typename Problem::Network::block_state>;
  const auto problem = std::make_shared<const Problem>(where);
  const vigil::with_state_access handler{
      typename Problem::Network{problem->on_device.view(), problem->recurrent.view()}};

  workload work{Problem::name(), sizeof(lstm::Step<Model>), {}};
  add_vigil<Reset>(work, where, problem, handler);
  add_launches<Reset>(work, where, problem, handler);
  lstm_workloads both{work, work};
  both.back_to_back.name += ", back to back";
  for (const unsigned threads : sample::thread_counts()) {
    for (const bool pausing : {true, false}) {
      (pausing ? both.pausing : both.back_to_back).methods.push_back(method_of("cpu", [=] {
        return std::make_unique<cpu_network<Problem, Model>>(problem, threads, pausing);
      }));
    }
  }
  return both;
}

}  // namespace

lstm_workloads lstm_workload(vigil::device where, unsigned units) {
  if (units == 96) return make_workloads<lstm::Model<128, 2, 96>, 6>(where);
  if (units == 160) return make_workloads<lstm::Model<192, 3, 160>, 10>(where);
  return make_workloads<lstm::Model<512, 4, 736>, 92>(where);
}

}  // namespace bench
