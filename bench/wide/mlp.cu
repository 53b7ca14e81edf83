#include "../../samples/workloads/mlp/cpu.hpp"
#include "../../samples/workloads/mlp/policy.hpp"
#include "../../samples/workloads/thread_counts.hpp"
#include "methods.cuh"
#include "observations.hpp"

namespace bench {
namespace {

template <class Problem>
class cpu_policy final : public problem_caller<Problem> {
 public:
  cpu_policy(std::shared_ptr<const Problem> problem, unsigned threads)
      : problem_caller<Problem>(std::move(problem)), threads_(threads) {}

  void call(std::size_t index) override {
    this->answer_ = mlp::act_on_cpu(this->problem_->model[0], this->input(index), threads_);
  }

 private:
  unsigned threads_;
};

/// A launch reads its weights anew each time, so it also tries more blocks.
template <unsigned Units, unsigned Blocks, unsigned... MoreBlocks>
workload make_workload(vigil::device where) {
  const auto problem = std::make_shared<const Observations<Units>>(where, 16);
  const vigil::view<const mlp::Model<Units>> model = problem->on_device.view();
  workload work{Observations<Units>::name(), sizeof(mlp::Observation), {}};
  add_vigil(work, where, problem, mlp::Policy<Units, Blocks>{model});
  (add_launches(work, where, problem, mlp::Policy<Units, MoreBlocks>{model}), ...);
  for (const unsigned threads : sample::thread_counts()) {
    work.methods.push_back(method_of("cpu", [=] {
      return std::make_unique<cpu_policy<Observations<Units>>>(problem, threads);
    }));
  }
  return work;
}

}  // namespace

workload mlp_workload(vigil::device where, unsigned units) {
  return (units == 512 ? make_workload<512, 8, 16, 32> : make_workload<1024, 32, 64>)(where);
}

}  // namespace bench
