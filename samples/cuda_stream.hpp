#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>

// For the baselines, and for samples that show Vigil beside an application's own CUDA code.
namespace sample {

inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error{cudaGetErrorString(error)};
}

class cuda_stream {
 public:
  cuda_stream() { check(cudaStreamCreateWithFlags(&handle_, cudaStreamNonBlocking)); }
  cuda_stream(const cuda_stream&) = delete;
  cuda_stream& operator=(const cuda_stream&) = delete;
  ~cuda_stream() { cudaStreamDestroy(handle_); }

  [[nodiscard]] cudaStream_t get() const { return handle_; }
  void wait() const { check(cudaStreamSynchronize(handle_)); }

 private:
  cudaStream_t handle_ = nullptr;
};

}  // namespace sample
