#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>
#include <vigil/device.hpp>
#include <vigil/measure.hpp>
#include <vigil/stats.hpp>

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
  [[nodiscard]] virtual bool was_right(std::size_t index) const = 0;
  [[nodiscard]] virtual vigil::stats stats() const { return {}; }
};

using wide_callers = std::vector<std::unique_ptr<wide_caller>>;

struct wide_method {
  std::string name;  ///< Of variants with the same name, the fastest counts.
  std::function<wide_callers(unsigned clients)> set_up;
};

struct workload {
  std::string name;
  std::size_t request_bytes;
  std::vector<wide_method> methods;  ///< The first is Vigil.
};

/// `blocks` is 16 or 64. Unless `first_block_replies`, the reply waits for every block.
workload empty_workload(vigil::device where, unsigned blocks, bool first_block_replies);
/// `units` is 512 or 1024.
workload mlp_workload(vigil::device where, unsigned units);

struct lstm_workloads {
  workload pausing;
  workload back_to_back;
};
/// `units` is 96, 160 or 736.
lstm_workloads lstm_workload(vigil::device where, unsigned units);

}  // namespace bench
