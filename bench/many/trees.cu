#include "../../samples/workloads/thread_counts.hpp"
#include "../../samples/workloads/trees/cpu.hpp"
#include "../../samples/workloads/trees/reference.hpp"
#include "../../samples/workloads/trees/scorer.hpp"
#include "../wide/methods.cuh"
#include "workloads.hpp"

namespace bench {
namespace {

/// Random full trees, rows for them, and their right scores.
struct ScoredRows {
  using request = trees::Row;
  std::vector<request> inputs;
  std::vector<double> expected;
  vigil::buffer<std::uint32_t> packed;
  trees::CpuForest on_cpu;

  ScoredRows(vigil::device where, const vigil::tree_ensemble& ensemble,
             const vigil::forest_shape& shape, unsigned depth, std::mt19937& random)
      // With few rows, a cache would hold all the nodes that they reach.
      : inputs(trees::random_rows(where.is_cuda() ? 2048 : 16, random)),
        expected(trees::score_exactly(ensemble, inputs)),
        packed(trees::upload(where, ensemble, shape)),
        on_cpu(ensemble, depth) {}

  [[nodiscard]] bool is_right(std::size_t index, float score) const {
    return trees::is_close(score, expected[index]);
  }
};

class cpu_scorer final : public problem_caller<ScoredRows> {
 public:
  cpu_scorer(std::shared_ptr<const ScoredRows> problem, unsigned threads)
      : problem_caller(std::move(problem)), threads_(threads) {}

  void call(std::size_t index) override {
    answer_ = problem_->on_cpu.score(input(index), threads_);
  }

 private:
  unsigned threads_;
};

/// A launch would read the top levels anew each time, so it leaves all but the roots in L2.
template <unsigned Trees, unsigned Blocks>
struct LaunchedScorer {
  static constexpr unsigned grid_blocks = Blocks;
  vigil::view<const std::uint32_t> packed;

  using resident = vigil::forest<trees::shape_for(Trees, Blocks, 0)>;

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& forest) const {
    forest.load(team, packed);
  }

  VIGIL_HOST_DEVICE __forceinline__ void operator()(vigil::grid team, const trees::Row& row,
                                                    float& out, const resident& forest) const {
    forest.predict(team, row.values, [&](unsigned /*output*/, float sum) { out = sum; });
  }
};

template <unsigned Trees, unsigned Blocks, unsigned ChipKib>
forest_workload make_workload(vigil::device where, unsigned depth) {
  constexpr vigil::forest_shape shape = trees::shape_for(Trees, Blocks, ChipKib);
  std::mt19937 random{1};
  const auto problem = std::make_shared<const ScoredRows>(
      where, trees::random_full_trees(Trees, depth, random), shape, depth, random);
  const std::string name = "trees-" + std::to_string(Trees) + "x" + std::to_string(depth);
  workload on_gpu{name, sizeof(trees::Row), {}};
  add_vigil(on_gpu, where, problem, trees::Scorer<shape>{problem->packed.view()});
  add_launches(on_gpu, where, problem, LaunchedScorer<Trees, Blocks>{problem->packed.view()});
  std::erase_if(on_gpu.methods, [](const wide_method& each) { return each.name == "launch-flag"; });

  return [=](unsigned clients) {
    workload work = on_gpu;
    for (const unsigned threads : sample::thread_counts()) {
      if (threads > 1 && std::cmp_greater(threads * clients, omp_get_max_threads())) break;
      work.methods.push_back(
          method_of("cpu", [=] { return std::make_unique<cpu_scorer>(problem, threads); }));
    }
    return work;
  };
}

}  // namespace

forest_workload trees_workload(vigil::device where, unsigned trees) {
  if (trees == 256) return make_workload<256, 1, 88>(where, 5);
  if (trees == 1024) return make_workload<1024, 15, 184>(where, 8);
  return make_workload<4096, 15, 184>(where, 10);
}

}  // namespace bench
