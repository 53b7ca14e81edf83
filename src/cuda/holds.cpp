#include "cuda/holds.hpp"

#include <algorithm>
#include <mutex>
#include <vector>
#include <vigil/detail/protocol/control.hpp>

#include "os/fork.hpp"

namespace vigil::detail {
namespace {

struct hold_registry {
  std::recursive_mutex mutex;
  std::vector<control_word*> held_on_gpus;
  unsigned pauses = 0;
};

}  // namespace

void control_word::add_hold() {
  auto& all = process_local<hold_registry>();
  const std::scoped_lock lock{all.mutex};
  if (holds_++ > 0) return;
  if (on_gpu_) all.held_on_gpus.push_back(this);
  if (!on_gpu_ || all.pauses == 0) set_held(true);
}

void control_word::remove_hold() {
  auto& all = process_local<hold_registry>();
  const std::scoped_lock lock{all.mutex};
  if (--holds_ > 0) return;
  std::erase(all.held_on_gpus, this);
  // Not left to the keeper, which may be stuck behind the very call that waits for this.
  set_held(false);
}

void control_word::set_held(bool held) {
  const std::uint64_t next = held ? control_hold::with_ticket(++tickets_) : control_run;
  std::uint64_t seen = load();
  while (seen < control_finish && !word_.compare_exchange_weak(seen, next)) {
  }
}

holds_paused::holds_paused() {
  auto& all = process_local<hold_registry>();
  const std::scoped_lock lock{all.mutex};
  if (all.pauses++ > 0) return;
  for (control_word* word : all.held_on_gpus) word->set_held(false);
}

holds_paused::~holds_paused() {
  auto& all = process_local<hold_registry>();
  const std::scoped_lock lock{all.mutex};
  if (--all.pauses > 0) return;
  for (control_word* word : all.held_on_gpus) word->set_held(true);
}

bool holds_paused::unless_held(std::optional<holds_paused>& pause) {
  const std::scoped_lock lock{process_local<hold_registry>().mutex};
  if (!any_held()) pause.emplace();
  return pause.has_value();
}

bool holds_paused::any_held() {
  auto& all = process_local<hold_registry>();
  const std::scoped_lock lock{all.mutex};
  return std::ranges::any_of(
      all.held_on_gpus, [](const control_word* word) { return word->load() < control_finish; });
}

}  // namespace vigil::detail
