#include "memory/pool.hpp"

#include <algorithm>
#include <map>
#include <new>
#include <tuple>
#include <vigil/error.hpp>

#include "cuda/calls.hpp"
#include "cuda/context.hpp"
#include "os/fork.hpp"

namespace vigil::detail {
namespace {

constexpr std::align_val_t host_alignment{256};

bool allow_access(cudaMemPool_t pool, int gpu) {
  const cudaMemAccessDesc access{{cudaMemLocationTypeDevice, gpu}, cudaMemAccessFlagsProtReadWrite};
  return cudaMemPoolSetAccess(pool, &access, 1) == cudaSuccess;
}

/// Null if this GPU or its driver has no such pools.
cudaMemPool_t make_pool(device gpu, memory_kind kind) {
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, gpu.ordinal()};
  if (int node = 0; kind == memory_kind::mapped) {
    std::ignore = cudaDeviceGetAttribute(&node, cudaDevAttrHostNumaId, gpu.ordinal());
    properties.location = {cudaMemLocationTypeHostNuma, std::max(node, 0)};
  }
  cudaMemPool_t pool = nullptr;
  if (cudaMemPoolCreate(&pool, &properties) != cudaSuccess) return nullptr;

  // What a pool keeps when all is freed, so that small buffers do not map memory each time.
  std::uint64_t kept_bytes = std::uint64_t{32} << 20;
  std::ignore = cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
  if (kind == memory_kind::device) return pool;
  // Like portable pinned memory, it may be handed to any GPU.
  bool is_portable = true;
  for (int each = 0; each < device::cuda_count(); ++each) is_portable &= allow_access(pool, each);
  if (is_portable) return pool;
  std::ignore = cudaMemPoolDestroy(pool);
  return nullptr;
}

/// Pools belong to a GPU, not to a context, and last as long as the process.
cudaMemPool_t pool_of(device gpu, memory_kind kind) {
  auto& pools = process_local<std::map<std::pair<int, memory_kind>, cudaMemPool_t>>();
  const auto [entry, is_new] = pools.try_emplace({gpu.ordinal(), kind});
  if (is_new) entry->second = make_pool(gpu, kind);
  return entry->second;
}

}  // namespace

pooled_memory pooled_memory::allocate(device where, memory_kind kind, std::size_t bytes,
                                      cudaStream_t stream) {
  if (!where.is_cuda()) return {::operator new(bytes, host_alignment, std::nothrow)};
  void* data = nullptr;
  cudaMemPool_t pool = pool_of(where, kind);
  if (pool != nullptr && cudaMallocFromPoolAsync(&data, bytes, pool, stream) == cudaSuccess) {
    check(cudaStreamSynchronize(stream), "allocate memory");
    return {data, true};
  }
  // Another NUMA node may still have room.
  const cudaError_t error =
      kind == memory_kind::mapped
          ? cudaHostAlloc(&data, bytes, cudaHostAllocMapped | cudaHostAllocPortable)
          : cudaMalloc(&data, bytes);
  if (error == cudaErrorMemoryAllocation) return {};
  check(error, "allocate memory");
  return {data};
}

void pooled_memory::free(device where, memory_kind kind, cudaStream_t stream) const noexcept {
  if (!where.is_cuda()) {
    ::operator delete(data, host_alignment);
  } else if (is_from_pool) {
    std::ignore = cudaFreeAsync(data, stream);
    std::ignore = cudaStreamSynchronize(stream);  // Only this gives memory back to the system.
  } else if (data != nullptr) {
    std::ignore = kind == memory_kind::mapped ? cudaFreeHost(data) : cudaFree(data);
  }
}

void pooled_memory::free_without_context(device where) const noexcept {
  if (!is_from_pool) return;
  try {
    const context_scope primary{context{where}};
    free(where, {}, make_stream().get());
  } catch (const error&) {  // NOLINT(bugprone-empty-catch): CUDA has faulted or shut down.
  }
}

}  // namespace vigil::detail
