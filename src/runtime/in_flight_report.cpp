#include "runtime/in_flight_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <vector>

namespace vigil::detail {
namespace {

std::string describe_channel(const client& end, std::span<const request_kind> kinds) {
  const ring& wire = end.wire();
  const std::uint64_t submitted = end.submitted();
  const std::uint64_t first_sequence = end.first_sequence();
  std::uint64_t oldest = submitted;
  std::vector<std::string> types;  // Of those in flight, newest first.
  const std::uint64_t in_ring = std::min<std::uint64_t>(submitted - first_sequence, wire.depth());
  for (std::uint64_t sequence = submitted; sequence-- != submitted - in_ring;) {
    const cell_header header = arch::load_cell(wire.request(sequence)).header;
    if (header.stamp() != wire.stamp(sequence)) continue;
    if (!is_answered(wire, sequence)) {
      oldest = sequence;
      types.emplace_back(kinds[header.kind()].name);
    }
    if (header.lone()) break;
  }
  if (types.empty()) return {};
  std::string text = fmt::format("request {} ({})", oldest - first_sequence + 1, types.back());
  types.pop_back();
  if (types.empty()) return text;
  return fmt::format("{} and {} more ({})", text, types.size(),
                     fmt::join(std::set(types.begin(), types.end()), ", "));
}

}  // namespace

std::string report_in_flight(const channel_pool& pool, std::span<const request_kind> kinds) {
  std::vector<std::string> channels;
  for (std::size_t channel = 0; channel < pool.clients().size(); ++channel) {
    const std::string requests = describe_channel(pool.clients()[channel], kinds);
    if (!requests.empty()) channels.push_back(fmt::format("channel {}, {}", channel, requests));
  }
  if (channels.empty()) return "No request was in flight.";
  return fmt::format("In flight: {}.", fmt::join(channels, "; "));
}

}  // namespace vigil::detail
