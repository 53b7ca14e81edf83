#include "../support/fixtures.hpp"
#include "report/compare.hpp"

namespace test {
namespace {

bench::json run_with(double p50_us, double spread, const char* gpu = "H100") {
  vigil::latency measured;
  measured.method = "vigil";
  measured.p50_us = p50_us;
  measured.spread = spread;
  return {{"environment", {{"gpu", gpu}}},
          {"results",
           {bench::latency_result({"latency", 48}, measured),
            bench::rate_result({"throughput", 48, 1, "depth 8"}, measured)}}};
}

}  // namespace

TEST_CASE("compare ignores what is under two percent or under the spread", "[host]") {
  CHECK(bench::compare(run_with(2, 0), run_with(2.03, 0)).same == 2);
  CHECK(bench::compare(run_with(2, 0.06), run_with(2.1, 0)).same == 2);
  CHECK(bench::compare(run_with(2, 0), run_with(1.9, 0.06)).same == 2);
  CHECK(bench::compare(run_with(2, 0.06), run_with(2.2, 0.06)).slower == 2);
  CHECK(bench::compare(run_with(2, 0), run_with(1.9, 0)).faster == 2);
}

TEST_CASE("compare says what it cannot compare", "[host]") {
  CHECK_THAT(bench::compare(run_with(2, 0), run_with(2, 0)).text, !ContainsSubstring("warning"));
  CHECK_THAT(bench::compare(run_with(2, 0), run_with(2, 0, "A100")).text,
             ContainsSubstring(R"(gpu was "H100" and is "A100")"));

  bench::json other = run_with(9, 0);
  other["results"][1]["condition"] = "depth 64";
  CHECK_THAT(bench::compare(run_with(2, 0), other).text,
             ContainsSubstring("only in the old") && ContainsSubstring("only in the new"));
  other["results"].erase(0);
  CHECK_THROWS_WITH(bench::compare(run_with(2, 0), other),
                    ContainsSubstring("no result in common"));
}

}  // namespace test
