#pragma once

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

namespace bench {

/// Keeps every keeper of the process from its work while it lives, as a busy CPU would.
class keeper_stall {
 public:
  keeper_stall() {
    stalled = true;
    // One of the few signals that Vigil's threads do not block.
    static_cast<void>(std::signal(SIGTRAP, [](int) {
      for (const timespec moment{0, 100'000}; stalled;) nanosleep(&moment, nullptr);
    }));
    for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
      std::string name;
      std::ifstream{task.path() / "comm"} >> name;
      if (name == "vigil-keeper") tgkill(getpid(), std::stoi(task.path().filename()), SIGTRAP);
    }
  }
  keeper_stall(const keeper_stall&) = delete;
  keeper_stall& operator=(const keeper_stall&) = delete;
  ~keeper_stall() { stalled = false; }

 private:
  static inline std::atomic<bool> stalled{false};
};

}  // namespace bench
