#include "runtime/launch_watch.hpp"

#include <thread>
#include <utility>

#include "os/deadline.hpp"
#include "os/futex.hpp"
#include "os/thread.hpp"

namespace vigil::detail {

using namespace std::chrono_literals;

launch_watch::launch_watch(std::function<void()> query,
                           std::function<void(std::uint64_t)> allow_end)
    : query_(std::move(query)),
      allow_end_(std::move(allow_end)),
      thread_(start_thread("vigil-watch", [this] { watch(); })) {}

launch_watch::~launch_watch() {
  note_launching(closing);
  pthread_join(thread_, nullptr);
}

void launch_watch::note_launching(std::uint64_t lease) {
  launching_ = lease;
  ++changes_;
  futex_wake(changes_);
}

void launch_watch::watch() {
  for (std::uint32_t seen = changes_; launching_ != closing; seen = changes_) {
    const std::uint64_t lease = launching_;
    // One quick query may only have come just as the pinning ended.
    for (int quick = 0; lease != none && lease != closing && launching_ == lease;) {
      if (quick == 2) {
        allow_end_(lease);
        break;
      }
      std::this_thread::sleep_for(100us);
      const auto began = steady_clock::now();
      if (launching_ == lease) query_();
      quick = steady_clock::now() - began < 200us ? quick + 1 : 0;
    }
    futex_wait(changes_, seen, 1h);
  }
}

}  // namespace vigil::detail
