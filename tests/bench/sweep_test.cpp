#include <catch2/catch_test_macros.hpp>
#include <vector>

#include "report/sweep_verdict.hpp"

TEST_CASE("the sweep flags a cell that loses to a graph or to an easier neighbour") {
  const std::vector<bench::sweep_cell> cells{{"warp", 48, 1, 2.0, 9},    {"warp", 48, 4, 2.3, 9},
                                             {"warp", 48, 32, 2.5, 9},   {"warp", 1024, 1, 6.0, 10},
                                             {"warp", 4096, 1, 4.0, 11}, {"block", 48, 1, 9.5, 9},
                                             {"grid", 48, 4, 7.0, {}}};
  std::vector<std::string> verdicts;
  verdicts.reserve(cells.size());
  for (const bench::sweep_cell& cell : cells) verdicts.push_back(bench::judge_cell(cell, cells));
  CHECK(verdicts == std::vector<std::string>{"", "", "slower than with fewer channels",
                                             "slower than a larger message", "",
                                             "slower than a graph", ""});
}
