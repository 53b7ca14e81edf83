#include "runtime_memory.hpp"

#include <algorithm>
#include <vigil/detail/cpu_port.hpp>

namespace vigil::detail {
namespace {

/// Lays out regions one after another, aligned as an allocation is.
class layout {
 public:
  std::size_t add(std::size_t bytes) {
    const std::size_t offset = bytes_;
    bytes_ += round_up(bytes, 256);
    return offset;
  }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }

 private:
  std::size_t bytes_ = 0;
};

template <class T>
T* region(const allocation& memory, std::size_t offset) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(memory.data()) + offset);
}

std::uint32_t whole_lines(std::uint32_t cells) {
  return static_cast<std::uint32_t>(round_up(cells, cells_per_line));
}

}  // namespace

runtime_memory::runtime_memory(device where, const program& code, const options& settings,
                               std::uint64_t first_sequence) {
  const std::size_t depth = settings.depth;
  plan_.length_ns = static_cast<std::uint64_t>(std::chrono::nanoseconds{settings.lease}.count());
  plan_.overtime = settings.overtime;
  plan_.first_sequence = first_sequence;
  plan_.channels = settings.channels.value_or(1);

  ring& wire = plan_.first_ring;
  wire.slot_mask = settings.depth - 1;
  wire.stamp_scale = wire_tag::one_lap / settings.depth;
  wire.lookouts = code.lookouts;
  wire.request_pitch = whole_lines(code.request_cells);
  wire.head_pitch = code.head_cells;
  wire.reply_pitch = whole_lines(code.reply_cells);

  layout channel;
  const std::size_t requests = channel.add(depth * wire.request_pitch * sizeof(cell));
  const std::size_t copies = channel.add(wire.copy_cells() * sizeof(cell));
  const std::size_t replies = channel.add(depth * wire.reply_pitch * sizeof(cell));
  plan_.channel_cells = channel.bytes() / sizeof(cell);

  layout mapped;
  const std::size_t control = mapped.add(sizeof(std::uint64_t));
  const std::size_t reports = mapped.add(plan_.channels * sizeof(channel_report));
  const std::size_t rings = mapped.add(plan_.channels * channel.bytes());
  mapped_ = allocation{where, memory_kind::mapped, mapped.bytes()};
  plan_.control = control_ = region<std::uint64_t>(mapped_, control);
  plan_.reports = region<channel_report>(mapped_, reports);
  wire.requests = region<cell>(mapped_, rings + requests);
  wire.copies = region<cell>(mapped_, rings + copies);
  wire.replies = region<cell>(mapped_, rings + replies);

  // The state comes first, because an upload begins at the start.
  layout local;
  const std::size_t state = local.add(code.initial_state.size);
  const std::size_t handovers = local.add(plan_.channels * sizeof(handover));
  const std::size_t pace = local.add(sizeof(lease_pace));
  const std::size_t grid = local.add(code.grid_bytes);
  on_device_ = allocation{where, memory_kind::device, local.bytes()};
  on_device_.upload(code.initial_state.storage.get(), code.initial_state.size);
  plan_.saved_state = region<void>(on_device_, state);
  plan_.handovers = region<handover>(on_device_, handovers);
  plan_.pace = region<lease_pace>(on_device_, pace);
  plan_.grid_memory = region<void>(on_device_, grid);
}

std::uint64_t runtime_memory::control() const { return cpu::load_word(control_); }

void runtime_memory::set_control(std::uint64_t value) {
  if (control() != value) cpu::store_word(control_, value);
}

std::uint64_t runtime_memory::reported(std::uint32_t channel, report_field field) const {
  return cpu::load_word(&(plan_.reports[channel].*field));
}

std::uint64_t runtime_memory::least_reported(report_field field) const {
  std::uint64_t least = reported(0, field);
  for (std::uint32_t i = 1; i < plan_.channels; ++i) least = std::min(least, reported(i, field));
  return least;
}

std::uint64_t runtime_memory::most_reported(report_field field) const {
  std::uint64_t most = 0;
  for (std::uint32_t i = 0; i < plan_.channels; ++i) most = std::max(most, reported(i, field));
  return most;
}

}  // namespace vigil::detail
