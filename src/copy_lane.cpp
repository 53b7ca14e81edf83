#include "copy_lane.hpp"

#include <cstring>

#include "process.hpp"

namespace vigil::detail {

std::shared_ptr<copy_lane> copy_lane::of(process& home, device where) {
  std::unique_lock lock{home.mutex};
  if (auto existing = home.copy_lanes[where.ordinal()].lock()) return existing;
  lock.unlock();
  auto made = std::make_shared<copy_lane>(where);
  lock.lock();
  home.copy_lanes[where.ordinal()] = made;
  return made;
}

copy_lane::copy_lane(device where) : stream_(where.is_cuda() ? make_stream() : nullptr) {}

copy_lane::~copy_lane() {
  if (!stream_) {
    ::operator delete(stage_);
  } else if (stage_ != nullptr) {
    static_cast<void>(cudaFreeHost(stage_));
  }
}

void copy_lane::allocate_stage() {
  if (stream_) {
    check(cudaMallocHost(&stage_, stage_bytes), "pin memory for a copy");
  } else {
    stage_ = ::operator new(stage_bytes);
  }
}

void copy_lane::copy(void* target, const void* source, std::size_t bytes) const {
  if (stream_) {
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream_.get()),
          "copy a buffer");
    check(cudaStreamSynchronize(stream_.get()), "copy a buffer");
  } else {
    std::memcpy(target, source, bytes);
  }
}

void copy_lane::zero(void* target, std::size_t bytes) const {
  if (stream_) {
    check(cudaMemsetAsync(target, 0, bytes, stream_.get()), "zero device memory");
    check(cudaStreamSynchronize(stream_.get()), "zero device memory");
  } else {
    std::memset(target, 0, bytes);
  }
}

}  // namespace vigil::detail
