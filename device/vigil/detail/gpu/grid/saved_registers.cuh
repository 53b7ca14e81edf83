#pragma once

#include <vigil/detail/gpu/ptx/arch.cuh>
#include <vigil/detail/server/block_data.hpp>

namespace vigil::detail::gpu {

/// Where one thread's `Handler::registers` are between kernels. Neighbouring threads have
/// neighbouring words.
template <class Traits>
class saved_registers {
 public:
  using registers = typename Traits::registers;

  __device__ saved_registers(void* memory, std::uint32_t block)
      : words_(reinterpret_cast<uint4*>(saved_registers_of<Traits>(memory, block)) + threadIdx.x) {}

  __device__ __forceinline__ void load(registers& own) const {
    if constexpr (has_registers<typename Traits::handler>) {
      uint4 loaded[count];
#pragma unroll
      for (std::uint32_t i = 0; i < count; ++i) loaded[i] = words_[i * Traits::threads];
      memcpy(static_cast<void*>(&own), loaded, sizeof own);
    }
  }

  __device__ __forceinline__ void save(const registers& own) const {
    if constexpr (has_registers<typename Traits::handler>) {
      uint4 leaving[count] = {};
      memcpy(leaving, &own, sizeof own);
#pragma unroll
      for (std::uint32_t i = 0; i < count; ++i) words_[i * Traits::threads] = leaving[i];
    }
  }

 private:
  static constexpr std::uint32_t count = (sizeof(registers) + 15) / 16;
#ifdef __CUDA_ARCH__
  static_assert(count * 16 * greatest(Traits::threads, 256U) <= max_register_bytes,
                "vigil: Handler::registers is limited to 192 KiB a block, and 768 bytes a thread");
#endif

  uint4* words_;
};

}  // namespace vigil::detail::gpu
