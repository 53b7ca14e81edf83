#include <cuda/std/chrono>

#include "other_kernels.hpp"

namespace test {
namespace {

__global__ void store(int* target, int value) { *target = value; }

__global__ void use_large_stack(int* target, int count) {
  volatile int numbers[2048];
  for (int i = 0; i < count; ++i) numbers[i] = i;
  *target = numbers[count - 1];
}

__global__ void hog(const volatile std::uint32_t* release) {
  while (threadIdx.x == 0 && *release == 0) __nanosleep(100'000);
  __syncthreads();
}

__global__ void barrier(int* arrived) {
  atomicAdd(arrived, 1);
  for (int waits = 0; atomicAdd(arrived, 0) != static_cast<int>(gridDim.x); ++waits) {
    if (waits == 40'000) return static_cast<void>(atomicSub(arrived, 1));
    __nanosleep(100'000);
  }
}

__global__ void nap(int milliseconds) {
  using clock = cuda::std::chrono::system_clock;
  for (const auto end = clock::now() + cuda::std::chrono::milliseconds{milliseconds};
       clock::now() < end;) {
  }
}

}  // namespace

void launch_nap(int milliseconds, cudaStream_t stream) { nap<<<1, 1, 0, stream>>>(milliseconds); }

int launch_barrier_on_every_sm(int* arrived, cudaStream_t stream) {
  int sms = 0;
  int shared_bytes = 0;
  cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0);
  cudaDeviceGetAttribute(&shared_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0);
  cudaFuncSetAttribute(barrier, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  barrier<<<sms, 1, shared_bytes, stream>>>(arrived);
  return sms;
}

void launch_store(int* target, int value, cudaStream_t stream) {
  store<<<1, 1, 0, stream>>>(target, value);
}

void launch_with_large_stack(int* target, cudaStream_t stream) {
  use_large_stack<<<1, 1, 0, stream>>>(target, 10);
}

void launch_hog(const volatile std::uint32_t* release, cudaStream_t stream) {
  hog<<<4096, 512, 0, stream>>>(release);
}

}  // namespace test
