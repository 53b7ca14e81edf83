#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vigil/device.hpp>

#include "cuda_calls.hpp"

namespace vigil::detail {

struct process;

/// The stream and the pinned stage through which errands reach a device's memory. Its blocks share
/// one, because making a stream and freeing the stage may wait for a held lease.
class copy_lane {
 public:
  /// Small enough to stay in a core's cache.
  static constexpr std::size_t stage_bytes = std::size_t{1} << 20;

  static std::shared_ptr<copy_lane> of(process& home, device where);

  explicit copy_lane(device where);
  copy_lane(const copy_lane&) = delete;
  copy_lane& operator=(const copy_lane&) = delete;
  ~copy_lane();

  /// Calls `use(stage)`, for one thread at a time.
  template <class Use>
  void with_stage(Use use) {
    const std::scoped_lock lock{stage_in_use_};
    if (stage_ == nullptr) allocate_stage();
    use(stage_);
  }

  // Both return when they are done.
  void copy(void* target, const void* source, std::size_t bytes) const;
  void zero(void* target, std::size_t bytes) const;

 private:
  void allocate_stage();

  stream_handle stream_;  ///< Null on the host back end.
  std::mutex stage_in_use_;
  void* stage_ = nullptr;
};

}  // namespace vigil::detail
