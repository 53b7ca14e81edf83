#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>
#include <vigil/device.hpp>
#include <vigil/measure.hpp>
#include <vigil/stats.hpp>

#include "../methods/cuda_support.hpp"

namespace bench {

/// One thread's way of doing a workload.
class wide_caller {
 public:
  wide_caller() = default;
  wide_caller(const wide_caller&) = delete;
  wide_caller& operator=(const wide_caller&) = delete;
  virtual ~wide_caller() = default;

  /// Does what is not timed, such as resetting the state before the inputs begin again.
  virtual void before(std::size_t /*index*/) {}
  /// Sends input `index`, modulo their number, and keeps the answer.
  virtual void call(std::size_t index) = 0;
  /// Sends that many inputs without waiting for each answer, and returns whether all were right.
  virtual bool pipeline(std::size_t /*count*/) { throw std::logic_error{"only Vigil pipelines"}; }
  [[nodiscard]] virtual bool was_right(std::size_t index) const = 0;
  [[nodiscard]] virtual vigil::stats stats() const { return {}; }
};

using wide_callers = std::vector<std::unique_ptr<wide_caller>>;

inline void measure_caller(vigil::sampler& round, wide_caller& caller) {
  for (std::size_t index = 0; round.more(); ++index) {
    caller.before(index);
    round.time([&] { caller.call(index); });
    vigil::sampler::check(caller.was_right(index));
  }
}

/// Runs `measure(sampler, caller)` for all callers at once. A lone caller stays on this thread.
template <class Measure>
void measure_together(vigil::sampler& round, vigil::device where, const wide_callers& callers,
                      Measure measure) {
  if (callers.size() == 1) return measure(round, *callers[0]);
  std::atomic<unsigned> taken{0};
  round.in_threads(callers.size(), [&](vigil::sampler& own) {
    if (where.is_cuda()) check(cudaSetDevice(where.ordinal()));
    measure(own, *callers[taken++]);
  });
}

/// Times the first caller, once each has made a call.
inline void measure_one_of(vigil::sampler& round, const wide_callers& callers) {
  for (const auto& caller : callers) caller->call(0);
  measure_caller(round, *callers[0]);
}

struct wide_method {
  std::string name;  ///< Of variants with the same name, the fastest counts.
  std::function<wide_callers(unsigned clients)> set_up;
};

/// Calls `make()` for each client.
template <class Make>
wide_method method_of(const char* name, const Make& make) {
  return {name, [make](unsigned clients) {
            wide_callers callers(clients);
            for (auto& caller : callers) caller = make();
            return callers;
          }};
}

struct workload {
  std::string name;
  std::size_t request_bytes;
  std::vector<wide_method> methods;  ///< The first is Vigil.
};

/// `blocks` is 16 or 64. Unless `first_block_replies`, the reply waits for every block.
workload empty_workload(vigil::device where, unsigned blocks, bool first_block_replies);
/// On 8 blocks: 1 KiB each way, 4 KiB each way, and 16 KiB in.
std::vector<workload> large_empty_workloads(vigil::device where);
/// For each size, from the smallest on: Vigil alone, on each team.
std::vector<std::vector<workload>> team_workloads(vigil::device where);
/// `units` is 512 or 1024.
workload mlp_workload(vigil::device where, unsigned units);

struct lstm_workloads {
  workload pausing;
  workload back_to_back;
};
/// `units` is 96, 160 or 736.
lstm_workloads lstm_workload(vigil::device where, unsigned units);

}  // namespace bench
