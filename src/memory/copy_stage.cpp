#include "memory/copy_stage.hpp"

#include <cstring>
#include <map>
#include <tuple>
#include <vigil/error.hpp>

#include "os/fork.hpp"

namespace vigil::detail {

std::shared_ptr<copy_stage> copy_stage::of(const context& home) {
  using key = std::pair<int, unsigned long long>;
  auto& known = process_local<std::map<key, std::weak_ptr<copy_stage>>>();
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<copy_stage>& entry = known[{home.where.ordinal(), home.id}];
  std::shared_ptr<copy_stage> stage = entry.lock();
  if (!stage) entry = stage = std::make_shared<copy_stage>(home);
  return stage;
}

copy_stage::copy_stage(const context& home)
    : home_(home), stream_(home.where.is_cuda() ? make_stream() : nullptr) {}

copy_stage::~copy_stage() {
  if (!stream_) {
    ::operator delete(data_);
    return;
  }
  try {
    const context_scope active{home_};
    stream_.reset();
    if (data_ != nullptr) std::ignore = cudaFreeHost(data_);
  } catch (const error&) {
    std::ignore = stream_.release();  // It went with its context.
  }
}

void* copy_stage::data() {
  if (data_ == nullptr && stream_) check(cudaMallocHost(&data_, capacity), "pin memory for a copy");
  if (data_ == nullptr) data_ = ::operator new(capacity);
  return data_;
}

void copy_stage::copy(void* target, const void* source, std::size_t bytes) const {
  if (stream_) {
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream_.get()),
          "copy a buffer");
    check(cudaStreamSynchronize(stream_.get()), "copy a buffer");
  } else {
    std::memcpy(target, source, bytes);
  }
}

void copy_stage::zero(void* target, std::size_t bytes) const {
  if (stream_) {
    check(cudaMemsetAsync(target, 0, bytes, stream_.get()), "zero device memory");
    check(cudaStreamSynchronize(stream_.get()), "zero device memory");
  } else {
    std::memset(target, 0, bytes);
  }
}

}  // namespace vigil::detail
