#include <fmt/format.h>

#include <algorithm>
#include <vigil/measure.hpp>

namespace vigil {

std::string latency_table(std::span<const latency> methods) {
  if (methods.empty()) return {};
  const latency& first = methods.front();
  std::size_t width = 14;
  for (const latency& row : methods) width = std::max(width, row.method.size());

  std::string table =
      fmt::format("{:<{}} {:>8} {:>8} {:>8} {:>9} {:>8} {:>9} {:>7} {:>8}  p50 / {}\n", "µs", width,
                  "p50", "p99", "p99.9", "max", "best", "first", "spread", "samples", first.method);
  std::string winners;
  for (const latency& row : methods) {
    const double ratio = row.p50_us / first.p50_us;
    table += fmt::format(
        "{:<{}} {:8.2f} {:8.2f} {:8.2f} {:9.1f} {:8.2f} {:9.1f} {:6.1f}% {:8}  {:.2f}×\n",
        row.method, width, row.p50_us, row.p99_us, row.p999_us, row.max_us, row.min_us,
        row.first_us, 100 * row.spread, row.samples, ratio);
    if (1 - ratio > std::max({0.02, row.spread, first.spread})) {
      winners += fmt::format("{} wins: it is {:.2f}× as fast as {}.\n", row.method, 1 / ratio,
                             first.method);
    }
  }
  return table + winners;
}

}  // namespace vigil
