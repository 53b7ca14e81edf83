// Vigil and the application's CUDA contexts. CTest gives each case a process of its own.

#include <vector>

#include "support/cuda_requests.hpp"
#include "support/driver.hpp"
#include "support/fixtures.hpp"
#include "support/gather_requests.hpp"
#include "support/team_requests.hpp"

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

TEST_CASE("a green context's runtimes are placed on its own SMs", "[gpu][fatal]") {
  const vigil::device device = gpu();
  CUDA_OK(cudaFree(nullptr));
  CUdevResource whole{};
  CUdevResource part{};
  unsigned parts = 1;
  CUdevResourceDesc description = nullptr;
  CUgreenCtx green = nullptr;
  CUcontext own = nullptr;
  CUDA_OK(DRIVER(cuDeviceGetDevResource, 12040)(0, &whole, CU_DEV_RESOURCE_TYPE_SM));
  CUDA_OK(DRIVER(cuDevSmResourceSplitByCount, 12040)(&part, &parts, &whole, nullptr, 0, 16));
  CUDA_OK(DRIVER(cuDevResourceGenerateDesc, 12040)(&description, &part, 1));
  CUDA_OK(DRIVER(cuGreenCtxCreate, 12040)(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
  CUDA_OK(DRIVER(cuCtxFromGreenCtx, 12040)(&own, green));
  CUDA_OK(DRIVER(cuCtxSetCurrent, 4000)(own));

  for (const unsigned blocks : {8, 20})
    CHECK(*start_gatherer(device, blocks).call(GatherEqualParts{1}) == 0);
  CHECK_NOTHROW(start_teams(device));
  CHECK_THROWS_WITH(start_teams(device, {.grid_blocks = 20, .own_sms = true}),
                    ContainsSubstring("on each of 16 SMs"));
}

TEST_CASE("a context that a crash has spoilt is not blamed on another process", "[gpu][fatal]") {
  const vigil::device device = gpu();
  REQUIRE(start(device).call(Crash{}, 20s).status() == status::faulted);
  static_cast<void>(cudaDeviceReset());
  CHECK_THROWS_WITH(start(device), ContainsSubstring("only in a new process"));
}

TEST_CASE("code for an older GPU awaits no successor, which cannot come early", "[gpu]") {
  const auto server = start_old_code(gpu(), {.await_successor = true});
  // Each grace would last 250 ms.
  CHECK(eventually([&] { return server.stats().handovers > 100; }, 5s));
  CHECK(*server.call(OnOldCode{}) == 75);
}

}  // namespace test
