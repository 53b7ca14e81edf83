#include "memory_block.hpp"

#include <cstring>
#include <new>
#include <vigil/error.hpp>

#include "cuda_calls.hpp"
#include "process.hpp"

namespace vigil::detail {
namespace {

// What CUDA's allocators promise.
constexpr std::align_val_t host_alignment{256};

std::shared_ptr<CUstream_st> copy_stream(process& home, device gpu) {
  std::unique_lock lock{home.mutex};
  if (auto existing = home.copy_streams[gpu.ordinal()].lock()) return existing;
  lock.unlock();
  std::shared_ptr<CUstream_st> made = make_stream();
  lock.lock();
  home.copy_streams[gpu.ordinal()] = made;
  return made;
}

bool allocate_with_cuda(memory_block& block) {
  const cudaError_t error =
      block.kind == memory_kind::mapped
          ? cudaHostAlloc(&block.data, block.bytes, cudaHostAllocMapped | cudaHostAllocPortable)
          : cudaMalloc(&block.data, block.bytes);
  if (error == cudaErrorMemoryAllocation) return false;
  check(error, "allocate memory");

  if (block.kind == memory_kind::device) {
    block.stream = copy_stream(*block.home, block.where);
    check(cudaMemsetAsync(block.data, 0, block.bytes, block.stream.get()), "zero device memory");
    check(cudaStreamSynchronize(block.stream.get()), "zero device memory");
  } else {
    std::memset(block.data, 0, block.bytes);
  }
  return true;
}

}  // namespace

void memory_block::copy(void* target, const void* source, std::size_t count) const {
  if (!where.is_cuda()) {
    std::memcpy(target, source, count);
    return;
  }
  check(cudaMemcpyAsync(target, source, count, cudaMemcpyDefault, stream.get()), "copy a buffer");
  check(cudaStreamSynchronize(stream.get()), "copy a buffer");
}

bool memory_block::try_allocate() {
  if (where.is_cuda()) return allocate_with_cuda(*this);
  data = ::operator new(bytes, host_alignment, std::nothrow);
  if (data != nullptr) std::memset(data, 0, bytes);
  return data != nullptr;
}

void memory_block::free() noexcept {
  if (!where.is_cuda()) return ::operator delete(data, host_alignment);
  try {
    adopt_thread(where);
  } catch (const error&) {
    return;  // The context is gone, and its memory with it.
  }
  static_cast<void>(kind == memory_kind::mapped ? cudaFreeHost(data) : cudaFree(data));
  stream.reset();
}

}  // namespace vigil::detail
