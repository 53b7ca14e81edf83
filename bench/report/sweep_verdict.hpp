#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace bench {

struct sweep_cell {
  std::string team;
  std::size_t bytes;
  unsigned channels;
  double p50_us;
  std::optional<double> graph_us;
};

/// Says why the cell is slower than it should be, or is empty. It should beat a graph, and take
/// little longer than the same team does with fewer channels or a larger message.
std::string judge_cell(const sweep_cell& cell, std::span<const sweep_cell> all);

}  // namespace bench
