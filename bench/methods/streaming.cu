#include <memory>
#include <vigil/buffer.hpp>

#include "cuda_support.hpp"
#include "neighbour.hpp"

namespace bench {
namespace {

constexpr std::size_t items = (std::size_t{512} << 20) / sizeof(float4);
constexpr unsigned threads = 256;

__global__ void stream_over(float4* data) {
  for (std::size_t i = blockIdx.x * threads + threadIdx.x; i < items; i += gridDim.x * threads) {
    data[i].x += 1;
  }
}

}  // namespace

std::function<void()> prepare_streaming(vigil::device gpu) {
  int sms = 0;
  check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, gpu.ordinal()));
  const auto data =
      std::make_shared<vigil::buffer<float4>>(vigil::buffer<float4>::on_device(gpu, items));
  return [sms, data, queue = std::make_shared<stream>()] {
    // In many short blocks, and in a few long ones that fill the GPU.
    for (int i = 0; i < 2; ++i) {
      stream_over<<<items / threads, threads, 0, queue->get()>>>(data->view().data());
      stream_over<<<8 * sms, threads, 0, queue->get()>>>(data->view().data());
    }
    queue->synchronize();
  };
}

}  // namespace bench
