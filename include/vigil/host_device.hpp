#pragma once

/// Marks a function that runs on both back ends, in files that nvcc may or may not compile.
#ifdef __CUDACC__
#define VIGIL_HOST_DEVICE __host__ __device__
#else
#define VIGIL_HOST_DEVICE
#endif

#define VIGIL_DETAIL_INLINE VIGIL_HOST_DEVICE inline __attribute__((always_inline))

#ifdef __CUDA_ARCH__
#define VIGIL_DETAIL_UNROLL _Pragma("unroll")
#else
#define VIGIL_DETAIL_UNROLL
#endif
