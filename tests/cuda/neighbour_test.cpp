#include <cublas_v2.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <catch2/generators/catch_generators.hpp>
#include <cstdio>
#include <future>
#include <vector>

#include "support/driver.hpp"
#include "support/fixtures.hpp"
#include "support/other_kernels.hpp"
#include "support/team_requests.hpp"

namespace test {
namespace {

/// A runtime under checked traffic, beside which other CUDA code runs. A call that deadlocks is
/// caught by CTest's time limit.
class beside_traffic {
 public:
  beside_traffic() {
    CUDA_OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CUDA_OK(cudaMalloc(&word, sizeof(int)));
  }
  beside_traffic(const beside_traffic&) = delete;
  beside_traffic& operator=(const beside_traffic&) = delete;
  ~beside_traffic() {
    CHECK_THAT(traffic.finish(), Catch::Matchers::Equals(""));
    CHECK(cudaFree(word) == cudaSuccess);
    CHECK(cudaStreamDestroy(stream) == cudaSuccess);
  }

  /// Runs `call` a number of times, and prints the longest that it and a request took.
  template <class Call>
  void returns(const char* name, int times, Call call) {
    traffic.take_worst_microseconds();
    double longest = 0;
    for (int i = 0; i < times; ++i) {
      std::this_thread::sleep_for(i % 10 * 230us);
      longest = std::max(longest, time_of(call).count());
    }
    // A request that the call held up counts only once it has ended.
    CHECK(eventually([&, round = traffic.rounds()] { return traffic.rounds() > round; }));
    std::printf("%-36s longest %8.2f ms, worst request %9.0f us\n", name, longest,
                traffic.take_worst_microseconds());
  }

  [[nodiscard]] int stored() const {
    int value = 0;
    CUDA_OK(cudaMemcpy(&value, word, sizeof value, cudaMemcpyDeviceToHost));
    return value;
  }

  runtime server = start(gpu());
  checked_traffic traffic{server, gpu()};
  cudaStream_t stream = nullptr;
  int* word = nullptr;
};

}  // namespace

TEST_CASE("frees and device-wide waits return under traffic", "[gpu][neighbours]") {
  beside_traffic process;
  constexpr int times = 20;
  std::vector<void*> blocks(times);
  auto cursor = [&, i = 0]() mutable -> void*& { return blocks[i++ % times]; };
  process.returns("cudaMalloc", times, [&] { CUDA_OK(cudaMalloc(&cursor(), 8 << 20)); });
  process.returns("cudaFree", times, [&] { CUDA_OK(cudaFree(cursor())); });
  process.returns("cudaMallocHost", times, [&] { CUDA_OK(cudaMallocHost(&cursor(), 1 << 20)); });
  process.returns("cudaFreeHost", times, [&] { CUDA_OK(cudaFreeHost(cursor())); });
  std::vector<std::byte> pageable(1 << 20);
  process.returns("cudaHostRegister and Unregister", times, [&] {
    CUDA_OK(cudaHostRegister(pageable.data(), pageable.size(), 0));
    CUDA_OK(cudaHostUnregister(pageable.data()));
  });
  process.returns("cudaDeviceSynchronize", 100, [] { CUDA_OK(cudaDeviceSynchronize()); });
}

TEST_CASE("other kernels launch under traffic", "[gpu][neighbours]") {
  beside_traffic process;
  process.returns("first launch from another file", 1, [&] {
    launch_store(process.word, 1, process.stream);
    CUDA_OK(cudaStreamSynchronize(process.stream));
  });
  CHECK(process.stored() == 1);
  process.returns("launch with a larger stack", 1, [&] {
    launch_with_large_stack(process.word, process.stream);
    CUDA_OK(cudaStreamSynchronize(process.stream));
  });
  CHECK(process.stored() == 9);
  process.returns("launch on the default stream", 10, [&] {
    launch_store(process.word, 2, nullptr);
    CHECK(process.stored() == 2);
  });
  std::vector<cudaStream_t> streams;
  process.returns("launch on each of 64 new streams", 64, [&] {
    CUDA_OK(cudaStreamCreate(&streams.emplace_back()));
    launch_store(process.word, static_cast<int>(streams.size()), streams.back());
    CUDA_OK(cudaStreamSynchronize(streams.back()));
  });
  CHECK(process.stored() == 64);
  for (cudaStream_t stream : streams) CUDA_OK(cudaStreamDestroy(stream));
}

TEST_CASE("a kernel that needs every SM at once ends", "[gpu][neighbours]") {
  beside_traffic process;
  const int others = GENERATE(0, 1, 2);
  const auto second = others > 0 ? start(gpu()) : runtime{};
  const auto third = others > 1 ? start_teams(gpu()) : vigil::runtime<TEST_TEAM_REQUESTS>{};
  process.returns("a barrier over every SM", 2, [&] {
    CUDA_OK(cudaMemsetAsync(process.word, 0, sizeof(int), process.stream));
    const int blocks = launch_barrier_on_every_sm(process.word, process.stream);
    CUDA_OK(cudaStreamSynchronize(process.stream));
    REQUIRE(process.stored() == blocks);
  });
}

TEST_CASE("a graph capture survives handovers and the library's own calls", "[gpu][neighbours]") {
  beside_traffic process;
  auto launches = make_launcher(gpu());
  auto counter = vigil::buffer<std::uint64_t>::mapped(gpu(), 1);
  CUDA_OK(cudaStreamBeginCapture(process.stream, cudaStreamCaptureModeGlobal));
  launch_store(process.word, 5, process.stream);
  CHECK(vigil::buffer<int>::on_device(gpu(), 100).size() == 100);
  CHECK(start(gpu()).call(Echo{}));
  const auto launch = [&] { return *launches.call(Count{counter.view()}, vigil::no_timeout); };
  CHECK(std::async(std::launch::async, launch).get() == 1);
  std::this_thread::sleep_for(300ms);
  cudaGraph_t graph = nullptr;
  CUDA_OK(cudaStreamEndCapture(process.stream, &graph));

  cudaGraphExec_t executable = nullptr;
  process.returns("instantiate and launch a graph", 1, [&] {
    CUDA_OK(cudaGraphInstantiate(&executable, graph));
    CUDA_OK(cudaGraphLaunch(executable, process.stream));
    CUDA_OK(cudaStreamSynchronize(process.stream));
  });
  CHECK(process.stored() == 5);
  CUDA_OK(cudaGraphExecDestroy(executable));
  CUDA_OK(cudaGraphDestroy(graph));
}

TEST_CASE("the first cuBLAS calls return under traffic", "[gpu][neighbours]") {
  beside_traffic process;
  constexpr int side = 64;
  auto ones = vigil::buffer<float>::mapped(gpu(), std::size_t{side} * side);
  auto product = vigil::buffer<float>::mapped(gpu(), ones.size());
  std::ranges::fill(ones.span(), 1.0F);
  cublasHandle_t blas = nullptr;
  process.returns("cublasCreate", 1,
                  [&] { REQUIRE(cublasCreate(&blas) == CUBLAS_STATUS_SUCCESS); });
  process.returns("first cublasSgemm", 1, [&] {
    const float one = 1;
    const float* in = ones.view().data();
    REQUIRE(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, in, side, in, side,
                        &one, product.view().data(), side) == CUBLAS_STATUS_SUCCESS);
    CUDA_OK(cudaStreamSynchronize(nullptr));
  });
  CHECK(product.span().back() == side);
  process.returns("cublasDestroy", 1, [&] { cublasDestroy(blas); });
}

TEST_CASE("requests flow under a hold while a gigabyte is pinned", "[gpu]") {
  beside_traffic process;
  void* pinned = nullptr;
  {
    const auto hold = process.server.hold_lease();
    const vigil::stats before = process.server.stats();
    process.returns("pin 1 GiB under a hold", 1,
                    [&] { CUDA_OK(cudaMallocHost(&pinned, 1 << 30)); });
    CHECK(process.server.stats().gaps == before.gaps);
    CHECK(process.server.stats().requests > before.requests + 1000);
  }
  process.returns("unpin 1 GiB", 1, [&] { CUDA_OK(cudaFreeHost(pinned)); });
}

TEST_CASE("a device-wide wait returns between long handlers", "[gpu]") {
  beside_traffic process;
  const auto keep_busy = [&](const std::stop_token& ending) {
    for (int i = 0; !ending.stop_requested() && process.server.call(Spin{10'000'000}); ++i) {
      std::this_thread::sleep_for(i % 4 * 3ms);
    }
  };
  const std::jthread first{keep_busy};
  process.returns("sync beside 10 ms handlers", 20, [] { CUDA_OK(cudaDeviceSynchronize()); });
  const std::jthread second{keep_busy};
  process.returns("the same on two channels", 20, [] { CUDA_OK(cudaDeviceSynchronize()); });
}

TEST_CASE("a device-wide wait returns beside a grid runtime", "[gpu][neighbours]") {
  auto server = start_teams(gpu());
  auto scratch = vigil::buffer<std::uint64_t>::on_device(gpu(), 1 << 16);
  auto seen = vigil::buffer<sighting>::on_device(gpu(), 1 << 16);
  for (int i = 0; i < 10; ++i) {
    CUDA_OK(cudaDeviceSynchronize());
    REQUIRE(server.call(Collect<team_kind::grid>{0, scratch.view(), seen.view(), false}));
  }
}

TEST_CASE("starting on a full GPU is an error within the deadline", "[gpu]") {
  auto release = vigil::buffer<std::uint32_t>::mapped(gpu(), 1);
  launch_hog(release.view().data(), nullptr);
  std::this_thread::sleep_for(50ms);
  const auto took = time_of([] {
    CHECK_THROWS_WITH(start(gpu(), {.setup_timeout = 300ms}), ContainsSubstring("setup_timeout"));
  });
  std::atomic_ref{release.span()[0]} = 1;
  CHECK(took < 5s);
  CUDA_OK(cudaDeviceSynchronize());
  CHECK(start(gpu()).call(Echo{}));
}

TEST_CASE("no call hangs behind a free that waits for a held lease", "[gpu]") {
  using counters = vigil::buffer<std::uint64_t>;
  beside_traffic process;
  auto counter = counters::on_device(gpu(), 1);
  auto launches = make_launcher(gpu());
  void* memory = nullptr;
  CUDA_OK(cudaMalloc(&memory, 1 << 20));
  std::future<cudaError_t> freed;
  const auto hold = process.server.hold_lease();
  freed = std::async(std::launch::async, cudaFree, memory);
  std::this_thread::sleep_for(100ms);

  std::array<std::uint64_t, 1> count{};
  const auto took = time_of([&] {
    CHECK(launches.call(Count{counter.view()}, 50ms).status() == status::timed_out);
    CHECK_THROWS_WITH(counters::on_device(gpu(), 1 << 20, 50ms), ContainsSubstring("timeout"));
    CHECK_THROWS_WITH(counter.download(count, 50ms), ContainsSubstring("timeout"));
  });
  CHECK(took < 3s);

  counter.download(count);  // With time to spare, it lets the hold lapse.
  CUDA_OK(freed.get());
  CHECK(*launches.call(Count{counter.view()}) == 2);
}

TEST_CASE("a view of the application's memory is checked when it is made", "[gpu]") {
  beside_traffic process;
  using words_view = vigil::view<std::uint32_t>;
  std::vector<std::uint32_t> pageable(1024, 3);
  CHECK_THROWS_WITH(words_view(gpu(), pageable.data(), 1024),
                    ContainsSubstring("cudaHostRegister"));
  auto* local = reinterpret_cast<std::uint32_t*>(process.word);
  CHECK_THROWS_WITH(words_view(gpu(), local, std::size_t{1} << 36),
                    ContainsSubstring("past the end"));

  CUDA_OK(cudaHostRegister(pageable.data(), 4096, cudaHostRegisterMapped));
  REQUIRE(process.server.call(
      Copy{words_view(gpu(), pageable.data(), 1), words_view(gpu(), local, 1)}));
  CHECK(process.stored() == 4);
  CUDA_OK(cudaHostUnregister(pageable.data()));
}

TEST_CASE("runtimes on two GPUs leave the current device alone", "[gpu]") {
  const vigil::device first = gpu();
  if (vigil::device::cuda_count() < 2) SKIP("needs two GPUs");
  const vigil::device second = vigil::device::cuda(1);
  auto here = start(first);
  auto there = start(second);
  checked_traffic near{here, first};
  checked_traffic far{there, second};
  auto remote = vigil::buffer<int>::on_device(second, 1);
  CHECK_THROWS_WITH(vigil::view<int>(first, remote.view().data(), 1), ContainsSubstring("GPU 1"));
  int current = -1;
  CUDA_OK(cudaGetDevice(&current));
  CHECK(current == 0);
  CHECK_THAT(near.finish(), Catch::Matchers::Equals(""));
  CHECK_THAT(far.finish(), Catch::Matchers::Equals(""));
}

}  // namespace test
