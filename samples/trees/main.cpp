// Scores rows with boosted trees that stay on many SMs. The handler starts with a small forest, and
// a request replaces that by a large one.

#include "../sample.hpp"
#include "../workloads/trees/cpu.hpp"
#include "../workloads/trees/reference.hpp"

int main() try {
  const vigil::device where = sample::choose_device("1,024 trees of depth 8 on 96 features");
  constexpr unsigned depth = 8;

  std::mt19937 random{1};
  const vigil::tree_ensemble small = trees::random_full_trees(100, 3, random);
  const vigil::tree_ensemble large = trees::random_full_trees(1024, depth, random);
  const auto packed_small = trees::upload(where, small, trees::sample_shape);
  const auto packed_large = trees::upload(where, large, trees::sample_shape);

  // With few rows, a CPU would find all the nodes that they reach in its nearest cache.
  const std::vector<trees::Row> rows = trees::random_rows(where.is_cuda() ? 1024 : 16, random);
  const std::vector<double> expected = trees::score_exactly(large, rows);
  const auto measure = [&](vigil::sampler& round, auto score) {
    for (std::size_t i = 0; round.more(); i = (i + 1) % rows.size()) {
      const float answer = round.time([&] { return score(rows[i]); });
      vigil::sampler::check(trees::is_close(answer, expected[i]));
    }
  };

  vigil::contest contest{sample::plan(where)};
  contest.add("vigil", [&](vigil::sampler& round) {
    const auto scorer = trees::start_scorer(where, packed_small.view());
    const auto score = [&](const trees::Row& row) { return scorer.call(row).value(); };
    vigil::sampler::check(trees::is_close(score(rows[0]), trees::score_exactly(small, rows)[0]));
    scorer.call(trees::SwapForest{packed_large.view()}).value();
    measure(round, score);
  });
  const trees::CpuForest on_cpu{large, depth};
  for (const unsigned threads : sample::thread_counts()) {
    contest.add("cpu", [&, threads](vigil::sampler& round) {
      measure(round, [&](const trees::Row& row) { return on_cpu.score(row, threads); });
    });
  }
  sample::run_and_print(contest);
} catch (const vigil::error& refusal) {
  return sample::report(refusal);
}
