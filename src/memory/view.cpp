#include <limits>
#include <numeric>
#include <utility>
#include <vigil/view.hpp>

#include "cuda/calls.hpp"
#include "cuda/driver.hpp"
#include "memory/memory_timeout.hpp"
#include "os/fail.hpp"

namespace vigil::detail {
namespace {

/// The GPU's address for the array's first byte.
CUdeviceptr address_on(device gpu, const void* data) {
  cudaPointerAttributes found{};
  check(cudaPointerGetAttributes(&found, data), "inspect the memory of a view");
  if (found.type == cudaMemoryTypeDevice && found.device != gpu.ordinal()) {
    fail(
        "a view for GPU {} refers to memory of GPU {}; allocate it on the GPU that runs the "
        "handler",
        gpu.ordinal(), found.device);
  }
  if (found.type == cudaMemoryTypeManaged &&
      attribute(gpu, cudaDevAttrConcurrentManagedAccess) == 0) {
    fail(
        "this GPU cannot share managed memory with the host while a kernel runs; use a "
        "vigil::buffer");
  }
  if (found.type == cudaMemoryTypeUnregistered) {
    fail(
        "the GPU cannot reach the ordinary host memory at {}; use a vigil::buffer, or pin it "
        "with cudaHostRegister",
        data);
  }
  if (found.devicePointer == nullptr) {
    fail("the CUDA context of this thread has no access to the memory at {}; map it there", data);
  }
  return reinterpret_cast<CUdeviceptr>(found.devicePointer);
}

/// 0 where nothing is mapped.
std::uint64_t pointer_attribute(CUpointer_attribute which, CUdeviceptr address) {
  std::uint64_t value = 0;
  return driver().pointer_attribute(&value, which, address) == CUDA_SUCCESS ? value : 0;
}

CUdeviceptr end_of_allocation(CUdeviceptr inside) {
  const auto range_at = [](CUdeviceptr address) {
    return std::pair{pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, address),
                     pointer_attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE, address)};
  };
  const auto range = range_at(inside);
  const auto [start, size] = range;
  if (inside - start < size) return start + size;
  // For a pool of host memory, the driver gives the start as an offset in the pool.
  CUdeviceptr beyond = inside + size;
  while (beyond - inside > 1) {
    const CUdeviceptr middle = std::midpoint(inside, beyond);
    (range_at(middle) == range ? inside : beyond) = middle;
  }
  return beyond;
}

void check_range(const array_ref& array, CUdeviceptr first) {
  const CUdeviceptr end = first + array.count * array.item_bytes;
  const auto fail_at = [&](CUdeviceptr limit) {
    fail(
        "a view of {} items at {} runs past the end of its allocation, which holds {}; the size "
        "counts items, not bytes",
        array.count, array.data, (std::max(limit, first) - first) / array.item_bytes);
  };
  if (const CUdeviceptr reserved = end_of_allocation(first); end > reserved) fail_at(reserved);

  // A reserved range may be mapped in pieces, each with its own rights.
  for (CUdeviceptr at = first; at < end;) {
    const CUdeviceptr next = pointer_attribute(CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, at) +
                             pointer_attribute(CU_POINTER_ATTRIBUTE_MAPPING_SIZE, at);
    if (next <= at) fail_at(at);
    const std::uint64_t rights = pointer_attribute(CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, at);
    if (rights == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE) {
      fail("the GPU has no access to item {} of the view at {}; grant it with cuMemSetAccess",
           (at - first) / array.item_bytes, array.data);
    }
    if (array.writable && rights != CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE) {
      fail("the memory at {} is read-only for the GPU; use a vigil::view<const T>", array.data);
    }
    at = next;
  }
}

}  // namespace

std::uintptr_t checked_address(device where, const array_ref& array, optional_timeout timeout) {
  if (array.count == 0) return 0;
  const auto address = reinterpret_cast<std::uintptr_t>(array.data);
  if (array.data == nullptr || address % array.alignment != 0 ||
      array.count > (std::numeric_limits<std::uintptr_t>::max() - address) / array.item_bytes) {
    fail(
        "cannot view {} items at {}: the pointer is null or not aligned to {}, or the size is "
        "wrong",
        array.count, array.data, array.alignment);
  }
  if (!where.is_cuda()) return address;

  std::uintptr_t result = 0;
  const auto look_up = [=, &result](cuda_worker::caller& waiting) {
    const CUdeviceptr first = address_on(where, array.data);
    check_range(array, first);
    waiting.if_waiting([&] { result = first; });
  };
  memory_timeout{timeout, array.count * array.item_bytes}.run("view", context::of_caller(where),
                                                              look_up);
  return result;
}

}  // namespace vigil::detail
