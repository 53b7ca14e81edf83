// Vigil and the application's CUDA contexts. CTest gives each case a process of its own.

#include <vector>

#include "support/cuda_requests.hpp"
#include "support/driver.hpp"
#include "support/fixtures.hpp"

namespace test {
namespace {

/// Whether memory that the application allocates now is still its own a little later.
bool new_memory_stays() {
  std::vector<void*> blocks(16);
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const auto error = i % 2 == 0 ? cudaMalloc(&blocks[i], 4096) : cudaMallocHost(&blocks[i], 4096);
    REQUIRE(error == cudaSuccess);
  }
  REQUIRE(vigil::wait_until_freed(20s));
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    if ((i % 2 == 0 ? cudaFree(blocks[i]) : cudaFreeHost(blocks[i])) != cudaSuccess) return false;
  }
  return true;
}

}  // namespace

TEST_CASE("the device may be reset as soon as everything is destroyed", "[gpu][fatal]") {
  for (int round = 0; round < 4; ++round) {
    {
      auto counter = vigil::buffer<std::uint64_t>::on_device(gpu(), 512);
      counter.upload(std::vector<std::uint64_t>{41});
      auto launches = make_launcher(gpu());
      CHECK(*start(gpu()).call(Count{counter.view()}) == 42);
      CHECK(*launches.call(Count{counter.view()}) == 43);
    }
    REQUIRE(cudaDeviceReset() == cudaSuccess);
    CHECK(new_memory_stays());
  }
}

TEST_CASE("a buffer that outlives a reset frees nothing of the application's", "[gpu][fatal]") {
  auto local = vigil::buffer<char>::on_device(gpu(), 4096);
  CUDA_OK(cudaFree(nullptr));  // A CUDA runtime that has not been used resets nothing.
  REQUIRE(cudaDeviceReset() == cudaSuccess);
  void* own = nullptr;
  REQUIRE(cudaMalloc(&own, 4096) == cudaSuccess);
  CHECK_THROWS_WITH(local.upload(std::vector<char>(1)), ContainsSubstring("reset or destroyed"));
  local = {};
  REQUIRE(vigil::wait_until_freed(20s));
  CHECK(cudaFree(own) == cudaSuccess);
}

TEST_CASE("a buffer that outlives a reset is freed all the same", "[gpu][fatal]") {
  auto local = vigil::buffer<char>::on_device(gpu(), 1 << 30);
  const auto free_bytes = [] {
    std::size_t free = 0;
    std::size_t total = 0;
    REQUIRE(cudaMemGetInfo(&free, &total) == cudaSuccess);
    return free;
  };
  const std::size_t before = free_bytes();
  REQUIRE(cudaDeviceReset() == cudaSuccess);
  local = {};
  REQUIRE(vigil::wait_until_freed(20s));
  CHECK(free_bytes() > before + (1 << 29));
}

TEST_CASE("a thread with a context of its own gets everything in that one", "[gpu][fatal]") {
  const vigil::device device = gpu();
  set_global(1);
  CUcontext own = nullptr;
  CUDA_OK(DRIVER(cuCtxCreate, 11040)(&own, nullptr, 0, 0, device.ordinal()));
  {
    set_global(2);
    CHECK(*start_global_reader(device).call(ReadGlobal{}) == 2);

    auto counter = vigil::buffer<std::uint64_t>::on_device(device, 1);
    auto launches = make_launcher(device);
    CHECK(*launches.call(Count{counter.view()}) == 1);
    CHECK(*launches.call(Count{{device, counter.view().data(), 1}}, vigil::no_timeout) == 2);
    CUcontext home = nullptr;
    CUDA_OK(DRIVER(cuCtxGetCurrent, 4000)(&home));
    CHECK(home == own);
  }
  CUDA_OK(DRIVER(cuCtxDestroy, 4000)(own));
  CHECK(*start_global_reader(device).call(ReadGlobal{}) == 1);
}

}  // namespace test
