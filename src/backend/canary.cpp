#include "backend/canary.hpp"

#include <thread>
#include <utility>

namespace vigil::detail {
namespace {

using namespace std::chrono_literals;

/// All runtimes look at the same times, further apart than ordinary kernels keep a canary waiting.
steady_clock::time_point latest_look() {
  using quarter_seconds = std::chrono::duration<std::int64_t, std::ratio<1, 4>>;
  return std::chrono::floor<quarter_seconds>(steady_clock::now());
}

}  // namespace

canary::canary(const context& home) : home_(home), last_look_(latest_look()) {}

canary::~canary() { destroy_stream(home_, stream_.release()); }

bool canary::allows_overlap(const loaded_kernel& resident, const void* handler,
                            std::chrono::nanoseconds lease, bool shares_gpu) {
  const steady_clock::time_point look = latest_look();
  if (std::exchange(last_look_, look) == look) return true;

  if (!is_waiting()) {
    launch(resident, handler);
    return true;
  }
  // Another runtime's next lease would take the room, unless all are away at once.
  if (shares_gpu) std::this_thread::sleep_until(look + 2 * lease + 1ms);
  return false;
}

void canary::await_room(const loaded_kernel& resident, const void* handler) {
  if (!is_waiting()) launch(resident, handler);
  poll_until(deadline_after(1s), [&] { return !is_waiting(); });
}

bool canary::is_waiting() const { return cudaStreamQuery(stream_.get()) == cudaErrorNotReady; }

void canary::launch(const loaded_kernel& resident, const void* handler) const {
  const lease_params no_lease{};
  resident.launch_one_warp(stream_.get(), {&no_lease, handler});
}

}  // namespace vigil::detail
