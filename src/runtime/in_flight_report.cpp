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
  std::string oldest;
  std::size_t later = 0;
  std::set<std::string> later_types;

  for (std::uint64_t sequence =
           submitted - std::min<std::uint64_t>(submitted - first_sequence, wire.depth());
       sequence != submitted; ++sequence) {
    const wire_tag tag = arch::load_cell(wire.request(sequence)).tag;
    if (tag.stamp() != wire.stamp(sequence) || has_arrived(wire.reply(sequence), tag.stamp())) {
      continue;
    }
    const std::string type = kinds[tag.kind()].name;
    if (oldest.empty()) {
      oldest = fmt::format("request {} ({})", sequence - first_sequence + 1, type);
    } else {
      ++later;
      later_types.insert(type);
    }
  }
  if (later == 0) return oldest;
  return fmt::format("{} and {} more ({})", oldest, later, fmt::join(later_types, ", "));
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
