#include "sweep_verdict.hpp"

namespace bench {

std::string judge_cell(const sweep_cell& cell, std::span<const sweep_cell> all) {
  if (cell.graph_us && cell.p50_us > *cell.graph_us) return "slower than a graph";
  // Runs of one cell differ by less than this.
  constexpr double tolerance = 1.2;
  for (const sweep_cell& other : all) {
    if (other.team != cell.team || cell.p50_us <= tolerance * other.p50_us) continue;
    if (other.bytes == cell.bytes && other.channels < cell.channels)
      return "slower than with fewer channels";
    if (other.channels == cell.channels && other.bytes > cell.bytes)
      return "slower than a larger message";
  }
  return {};
}

}  // namespace bench
