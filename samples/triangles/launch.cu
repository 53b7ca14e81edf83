#include "../cuda_stream.hpp"
#include "triangles.hpp"

namespace {

__global__ void project(const __grid_constant__ Project request) {
  const std::size_t i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < request.boxes.size()) request.boxes[i] = request.bound(i);
}

}  // namespace

void project_by_launch(const Project& request) {
  static const sample::cuda_stream stream;
  project<<<(request.boxes.size() + 31) / 32, 32, 0, stream.get()>>>(request);
  stream.wait();
}
