#include "backend/canary.hpp"

#include <atomic>
#include <thread>
#include <utility>

namespace vigil::detail {
namespace {

using namespace std::chrono_literals;

std::atomic<int> gpu_runtimes{0};

/// All runtimes look at the same times, further apart than ordinary kernels keep a canary waiting.
steady_clock::time_point latest_look() {
  using quarter_seconds = std::chrono::duration<std::int64_t, std::ratio<1, 4>>;
  return std::chrono::floor<quarter_seconds>(steady_clock::now());
}

}  // namespace

canary::canary(const context& home) : home_(home), last_look_(latest_look()) { ++gpu_runtimes; }

canary::~canary() {
  --gpu_runtimes;
  destroy_stream(home_, stream_.release());
}

bool canary::allows_overlap(const loaded_kernel& resident, const void* handler,
                            std::chrono::nanoseconds lease) {
  const steady_clock::time_point look = latest_look();
  if (std::exchange(last_look_, look) == look) return true;

  const bool stuck = cudaStreamQuery(stream_.get()) == cudaErrorNotReady;
  if (!stuck) {
    const lease_params no_lease{};
    resident.launch_one_warp(stream_.get(), {&no_lease, handler});
  }
  // Runtimes that share an SM free it only by all being away at once.
  if (std::exchange(was_stuck_, stuck) && stuck && gpu_runtimes > 1) {
    std::this_thread::sleep_until(look + 2 * lease + 1ms);
  }
  return !stuck;
}

}  // namespace vigil::detail
