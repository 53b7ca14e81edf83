#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

// An application's own kernels, in a file of their own so that they are loaded at first use.
namespace test {

void launch_store(int* target, int value, cudaStream_t stream);
void launch_with_large_stack(int* target, cudaStream_t stream);
/// One thread that does nothing for so long.
void launch_nap(int milliseconds, cudaStream_t stream);
/// Takes every thread of every SM until the host sets `*release`.
void launch_hog(const volatile std::uint32_t* release, cudaStream_t stream);
/// Each block takes a whole SM, adds one to `*arrived` and waits for the rest. After some 5 s it
/// gives up, and takes that back. Returns the number of blocks.
int launch_barrier_on_every_sm(int* arrived, cudaStream_t stream);

}  // namespace test
