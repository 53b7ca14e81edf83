#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <vector>

#include "backend/handler_copy.hpp"
#include "backend/kernel.hpp"
#include "cuda/calls.hpp"
#include "memory/reclaimer.hpp"
#include "runtime/stream_states.hpp"

namespace vigil::detail {

/// A launcher's kernels and their memory, which it shares with the worker's jobs.
class launcher_core final : memory_user {
 public:
  /// For the worker, with the context current.
  launcher_core(device gpu, handler_copy handler, const options& settings);
  launcher_core(const launcher_core&) = delete;
  launcher_core& operator=(const launcher_core&) = delete;
  ~launcher_core();

  outcome call(std::uint32_t kind, const void* request, std::span<std::byte> response,
               optional_timeout timeout);
  /// Asks a running handler to stop, and keeps the core until it has, without waiting.
  static void close(std::shared_ptr<launcher_core> core);
  [[nodiscard]] bool is_inherited() const { return generation_ != fork_generation(); }

 private:
  [[nodiscard]] std::span<const std::byte> handler_object() const override {
    return handler_.object();
  }
  [[nodiscard]] counts accepted() const override { return {begun_}; }
  [[nodiscard]] counts served() const override { return {ended_}; }
  [[nodiscard]] bool may_be_stuck() const override { return ended_ < timed_out_; }

  [[nodiscard]] bool wait_until_idle(waiter& wait) const;
  /// Launches the request if that is still to do. Returns whether its kernel has ended.
  bool advance(std::uint32_t kind, bool may_block);

  handler_copy handler_;
  context home_;
  options settings_;
  unsigned generation_ = fork_generation();
  std::vector<loaded_kernel> kernels_;
  std::vector<std::byte> request_;
  allocation reply_;
  allocation control_;
  allocation state_;
  allocation grid_memory_;
  allocation block_data_;
  stream_states streams_;
  stream_handle stream_ = make_stream();

  // Counts of calls. Whoever runs the one between `ended_` and `begun_` owns the rest.
  std::atomic<std::uint64_t> begun_{0};
  std::atomic<std::uint64_t> ended_{0};
  std::atomic<std::uint64_t> timed_out_{0};
  std::uint64_t launched_ = 0;
  bool loaded_ = false;
  std::exception_ptr thrown_;
};

}  // namespace vigil::detail
