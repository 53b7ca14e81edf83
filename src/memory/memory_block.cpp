#include "memory/memory_block.hpp"

#include <cstring>
#include <new>
#include <vigil/error.hpp>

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
  home = context::of_caller(home.where);
  std::shared_ptr<copy_stage> shared = kind == memory_kind::device ? copy_stage::of(home) : nullptr;
  data = home.where.is_cuda() ? allocate_with_cuda(kind, bytes)
                              : ::operator new(bytes, host_alignment, std::nothrow);
  if (data != nullptr) stage = std::move(shared);
  return data != nullptr;
}

void memory_block::zero() const {
  if (stage) return stage->zero(data, bytes);
  std::memset(data, 0, bytes);
}

void memory_block::free() noexcept {
  stage.reset();
  if (!home.where.is_cuda()) return ::operator delete(data, host_alignment);
  try {
    const context_scope active{home};
    static_cast<void>(kind == memory_kind::mapped ? cudaFreeHost(data) : cudaFree(data));
  } catch (const error&) {  // NOLINT(bugprone-empty-catch)
    // The memory went with its context, and its address may be the application's by now.
  }
}

}  // namespace vigil::detail
