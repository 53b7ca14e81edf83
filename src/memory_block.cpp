#include "memory_block.hpp"

#include <cstring>
#include <new>
#include <vigil/error.hpp>

#include "copy_lane.hpp"
#include "cuda_calls.hpp"

namespace vigil::detail {
namespace {

// What CUDA's allocators promise.
constexpr std::align_val_t host_alignment{256};

void* allocate_with_cuda(memory_kind kind, std::size_t bytes) {
  void* data = nullptr;
  const cudaError_t error =
      kind == memory_kind::mapped
          ? cudaHostAlloc(&data, bytes, cudaHostAllocMapped | cudaHostAllocPortable)
          : cudaMalloc(&data, bytes);
  if (error == cudaErrorMemoryAllocation) return nullptr;
  check(error, "allocate memory");
  return data;
}

}  // namespace

bool memory_block::try_allocate() {
  data = where.is_cuda() ? allocate_with_cuda(kind, bytes)
                         : ::operator new(bytes, host_alignment, std::nothrow);
  if (data == nullptr) return false;
  if (kind == memory_kind::device) {
    lane = copy_lane::of(*home, where);
    lane->zero(data, bytes);
  } else {
    std::memset(data, 0, bytes);
  }
  return true;
}

void memory_block::free() noexcept {
  // Let go of here, where the reclaimer holds no lock and allows a free to wait.
  const std::shared_ptr<copy_lane> last_use = std::move(lane);
  if (!where.is_cuda()) return ::operator delete(data, host_alignment);
  try {
    adopt_thread(where);
  } catch (const error&) {
    return;  // The context is gone, and its memory with it.
  }
  static_cast<void>(kind == memory_kind::mapped ? cudaFreeHost(data) : cudaFree(data));
}

}  // namespace vigil::detail
