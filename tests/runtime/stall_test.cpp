// What opens a gap between leases on a GPU, and what must not. A gap that these look for would be
// tens of milliseconds long.

#include <vector>

#include "support/driver.hpp"
#include "support/fixtures.hpp"
#include "support/other_kernels.hpp"

namespace test {
namespace {

class busy_process {
 public:
  busy_process() {
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    launch_nap(0, stream);
    CUDA_OK(cudaStreamSynchronize(stream));
    server = start(device);
  }
  busy_process(const busy_process&) = delete;
  busy_process& operator=(const busy_process&) = delete;
  ~busy_process() { cudaStreamDestroy(stream); }

  [[nodiscard]] vigil::stats stats() const {
    CUDA_OK(cudaStreamSynchronize(stream));
    REQUIRE(server.call(Echo{}));
    std::this_thread::sleep_for(10ms);
    return server.stats();
  }

  vigil::device device = gpu();
  cudaStream_t stream = nullptr;
  runtime server;
};

}  // namespace

TEST_CASE("buffers come and go beside a long kernel without a gap", "[gpu]") {
  busy_process process;
  launch_nap(1000, process.stream);
  {
    auto mapped = vigil::buffer<char>::mapped(process.device, 1 << 30);
    vigil::buffer<char>::on_device(process.device, mapped.size()).upload(mapped.span());
  }
  CHECK(vigil::wait_until_freed(20s));
  CHECK(process.stats().longest_gap < 20ms);
}

TEST_CASE("a lease goes on while the application pins memory", "[gpu]") {
  busy_process process;
  void* pinned = nullptr;
  CUDA_OK(cudaMallocHost(&pinned, 192 << 20));
  CHECK(process.stats().longest_gap < 20ms);
  CUDA_OK(cudaFreeHost(pinned));
}

TEST_CASE("a lease does not wait out its grace for a free, whose gap is the driver's", "[gpu]") {
  busy_process process;
  void* memory = nullptr;
  CUDA_OK(cudaMalloc(&memory, 1 << 20));
  launch_nap(100, process.stream);
  CUDA_OK(cudaFree(memory));
  // With the grace, the lease would have outlasted the kernel.
  const vigil::stats after = process.stats();
  CHECK(after.longest_gap > 50ms);
  CHECK(after.gaps_in_driver > 0);
}

TEST_CASE("a gap behind a kernel that needs every SM is for want of room", "[gpu]") {
  busy_process process;
  auto arrived = vigil::buffer<int>::on_device(process.device, 1);
  const auto second = start(process.device);
  launch_barrier_on_every_sm(arrived.view().data(), process.stream);
  CHECK(process.stats().gaps_without_room > 0);
}

}  // namespace test
