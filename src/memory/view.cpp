#include <limits>
#include <vigil/view.hpp>

#include "cuda/calls.hpp"
#include "cuda/worker.hpp"
#include "memory/memory_timeout.hpp"
#include "os/fail.hpp"

namespace vigil::detail {
namespace {

/// The GPU's address for this byte, or 0 if CUDA does not know it.
std::uintptr_t address_on(device gpu, const std::byte* byte) {
  cudaPointerAttributes found{};
  check(cudaPointerGetAttributes(&found, byte), "inspect the memory of a view");
  if (found.type == cudaMemoryTypeUnregistered) return 0;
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
  return reinterpret_cast<std::uintptr_t>(found.devicePointer);
}

std::uintptr_t address_of_array(device gpu, const void* data, std::size_t count,
                                std::size_t bytes) {
  const auto* first = static_cast<const std::byte*>(data);
  const std::uintptr_t address = address_on(gpu, first);
  if (address == 0) {
    fail(
        "the GPU cannot reach the ordinary host memory at {}; use a vigil::buffer, or pin it "
        "with cudaHostRegister",
        data);
  }
  if (address_on(gpu, first + bytes - 1) != address + bytes - 1) {
    fail(
        "a view of {} items at {} runs past the end of its allocation; the size counts items, "
        "not bytes",
        count, data);
  }
  return address;
}

}  // namespace

std::uintptr_t checked_address(device where, const void* data, std::size_t count,
                               std::size_t item_bytes, std::size_t alignment,
                               optional_timeout timeout) {
  if (count == 0) return 0;
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  if (data == nullptr || address % alignment != 0 ||
      count > (std::numeric_limits<std::uintptr_t>::max() - address) / item_bytes) {
    fail(
        "cannot view {} items at {}: the pointer is null or not aligned to {}, or the size is "
        "wrong",
        count, data, alignment);
  }
  if (!where.is_cuda()) return address;

  const std::size_t bytes = count * item_bytes;
  std::uintptr_t result = 0;
  const auto look_up = [=, &result](cuda_worker::caller& waiting) {
    const std::uintptr_t found = address_of_array(where, data, count, bytes);
    waiting.if_waiting([&] { result = found; });
  };
  memory_timeout{timeout, bytes}.run("view", context::of_caller(where), look_up);
  return result;
}

}  // namespace vigil::detail
