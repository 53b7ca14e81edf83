#include "result.hpp"

#include <cmath>

namespace bench {
namespace {

/// Further digits are noise, and only make the file longer.
double rounded(double value) { return std::round(value * 1e4) / 1e4; }

json identity(const subject& about, const vigil::latency& measured) {
  const bool one_word = measured.method == "floor" || measured.method == "ping";
  return {{"scenario", about.scenario},
          {"method", measured.method},
          {"payload_bytes", one_word ? 4 : about.payload_bytes},
          {"clients", about.clients},
          {"condition", about.condition},
          {"spread", rounded(measured.spread)}};
}

}  // namespace

json latency_result(const subject& about, const vigil::latency& measured) {
  json result = identity(about, measured);
  result.update({{"samples", measured.samples},
                 {"first_us", rounded(measured.first_us)},
                 {"min_us", rounded(measured.min_us)},
                 {"p50_us", rounded(measured.p50_us)},
                 {"p99_us", rounded(measured.p99_us)},
                 {"p999_us", rounded(measured.p999_us)},
                 {"max_us", rounded(measured.max_us)}});
  return result;
}

json rate_result(const subject& about, const vigil::latency& measured) {
  json result = identity(about, measured);
  result["requests_per_s"] = std::round(1e6 / measured.p50_us);
  return result;
}

}  // namespace bench
