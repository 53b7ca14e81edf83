#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>
#include <vigil/stats.hpp>

#include "backend.hpp"
#include "channel_pool.hpp"
#include "process.hpp"
#include "runtime_memory.hpp"

namespace vigil::detail {

/// A runtime's memory and lifecycle. The runtime, its channels, its holds and its keeper share it,
/// so the memory stays for as long as any of them, or the kernel, may use it.
class runtime_core : public std::enable_shared_from_this<runtime_core> {
 public:
  /// Makes CUDA calls, so it needs a thread of the library's own. `settings` are checked.
  runtime_core(device where, program code, const options& settings, const overrides& fakes);
  runtime_core(const runtime_core&) = delete;
  runtime_core& operator=(const runtime_core&) = delete;
  ~runtime_core();

  /// Starts the keeper, and waits for every channel's first sign of life.
  void begin_serving(std::chrono::steady_clock::time_point deadline);
  status stop(std::chrono::nanoseconds timeout);
  [[nodiscard]] bool stop_has_timed_out() const { return stop_timed_out_; }
  void begin_hold();
  void end_hold();

  [[nodiscard]] const options& settings() const { return settings_; }
  [[nodiscard]] channel_pool& pool() { return pool_; }
  /// `ok` while requests are accepted, otherwise why they are not.
  [[nodiscard]] status admission() const { return pool_.clients().front().admission(); }
  [[nodiscard]] vigil::stats stats() const;
  [[nodiscard]] std::string fault() const;

  // The rest needs the process's mutex.
  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] bool has_keeper() const { return has_keeper_; }
  [[nodiscard]] bool kernel_may_run() const { return kernel_may_run_; }
  /// A lease is held, or a handler has outlasted `stop`.
  [[nodiscard]] bool keeps_gpu_indefinitely() const;
  [[nodiscard]] std::vector<std::uint64_t> submitted() const;
  [[nodiscard]] bool has_served(const std::vector<std::uint64_t>& submitted) const;
  /// Whether it still took requests at that time.
  [[nodiscard]] bool was_open_at(std::chrono::steady_clock::time_point time) const {
    return time <= closed_at_;
  }
  void request_stop();
  void let_lease_lapse();
  /// For when nobody will call `stop`.
  void detach_keeper();
  /// In a child of fork.
  void disown();

 private:
  friend class keeper;

  [[nodiscard]] bool wants_hold() const { return holds_ > 0 && home_.hold_pauses == 0; }
  void enter(phase next);
  void note_kernel_ended();
  void declare_fault(std::string_view cause);

  // Read by every request, so nothing that changes shares its line.
  alignas(128) std::atomic<phase> phase_{phase::running};
  alignas(128) process& home_ = process::current();
  device where_;
  program code_;
  options settings_;
  std::unique_ptr<backend> backend_;
  runtime_memory memory_;
  channel_pool pool_;
  bool display_watchdog_;

  std::uint64_t id_ = 0;
  std::thread keeper_;
  bool has_keeper_ = false;
  bool kernel_may_run_ = false;
  std::atomic<bool> stop_timed_out_{false};
  std::chrono::steady_clock::time_point closed_at_ = std::chrono::steady_clock::time_point::max();
  unsigned holds_ = 0;
  std::string fault_;
};

}  // namespace vigil::detail
