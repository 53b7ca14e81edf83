#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>
#include <cuda_runtime_api.h>

#include <catch2/catch_test_macros.hpp>

#define CUDA_OK(call) REQUIRE(static_cast<int>(call) == 0)

/// A function of the driver, as of that version. The tests must start where there is none.
#define DRIVER(name, version) test::driver_function<PFN_##name##_v##version>(#name, version)

namespace test {

template <class Function>
Function driver_function(const char* name, unsigned version) {
  void* found = nullptr;
  CUDA_OK(cudaGetDriverEntryPointByVersion(name, &found, version, cudaEnableDefault));
  return reinterpret_cast<Function>(found);
}

}  // namespace test
