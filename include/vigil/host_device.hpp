#pragma once

/// Marks a function that runs on both back ends, in files that nvcc may or may not compile.
#ifdef __CUDACC__
#define VIGIL_HOST_DEVICE __host__ __device__
#else
#define VIGIL_HOST_DEVICE
#endif
