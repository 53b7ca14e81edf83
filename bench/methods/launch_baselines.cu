#include <algorithm>
#include <cuda/atomic>
#include <memory>
#include <vector>

#include "baselines.hpp"
#include "cuda_support.hpp"
#include "in_place.hpp"

namespace bench {
namespace {

constexpr unsigned block_threads = 256;

/// The last block to finish sets `*flag` to `value`.
struct completion_flag {
  std::uint32_t* flag;
  std::uint32_t* finished_blocks;
  std::uint32_t value;
};

template <bool SetsFlag>
__global__ void add_one(const std::uint32_t* in, std::uint32_t* out, unsigned words,
                        completion_flag done) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (words < 4) {
    if (i < words) out[i] = in[i] + 1;
  } else if (i < words / 4) {
    const uint4 four = reinterpret_cast<const uint4*>(in)[i];
    reinterpret_cast<uint4*>(out)[i] = {four.x + 1, four.y + 1, four.z + 1, four.w + 1};
  }
  if constexpr (SetsFlag) {
    __syncthreads();
    if (threadIdx.x != 0) return;
    if (gridDim.x > 1) {
      __threadfence();  // This block's words, to the last block's fence below.
      if (atomicInc(done.finished_blocks, gridDim.x - 1) != gridDim.x - 1) return;
      __threadfence();  // The other blocks' words, from their fence above.
    }
    // Releases the words, to the acquire in `await`.
    cuda::atomic_ref<std::uint32_t, cuda::thread_scope_system>{*done.flag}.store(
        done.value, cuda::memory_order_release);
  }
}

template <bool SetsFlag = false>
void launch(const std::uint32_t* in, std::uint32_t* out, std::size_t bytes, const stream& queue,
            completion_flag done = {}) {
  const auto words = static_cast<unsigned>(bytes / 4);
  const unsigned threads = (words + 3) / 4;
  add_one<SetsFlag>
      <<<(threads - 1) / block_threads + 1, std::min(threads, block_threads), 0, queue.get()>>>(
          in, out, words, done);
}

/// One request's work, which can be queued in either of two ways.
struct launch_site {
  std::size_t bytes;
  in_place data;
  vigil::buffer<std::uint32_t> local_in;
  vigil::buffer<std::uint32_t> local_out;
  stream queue;

  launch_site(vigil::device gpu, std::size_t size)
      : bytes(size),
        data(gpu, size),
        local_in(vigil::buffer<std::uint32_t>::on_device(gpu, size / 4)),
        local_out(vigil::buffer<std::uint32_t>::on_device(gpu, size / 4)) {}

  void enqueue(bool copying) {
    std::uint32_t* in = data.in.view().data();
    std::uint32_t* out = data.out.view().data();
    if (!copying) return launch(in, out, bytes, queue);
    check(cudaMemcpyAsync(local_in.view().data(), in, bytes, cudaMemcpyHostToDevice, queue.get()));
    launch(local_in.view().data(), local_out.view().data(), bytes, queue);
    check(
        cudaMemcpyAsync(out, local_out.view().data(), bytes, cudaMemcpyDeviceToHost, queue.get()));
  }

  void measure(vigil::sampler& round, bool copying) {
    data.measure(round, [&] {
      enqueue(copying);
      queue.synchronize();
    });
  }
};

void measure_flag(vigil::sampler& round, vigil::device gpu, std::size_t bytes) {
  auto flag = vigil::buffer<std::uint32_t>::mapped(gpu, 1);
  auto finished_blocks = vigil::buffer<std::uint32_t>::on_device(gpu, 1);
  in_place data{gpu, bytes};
  const stream queue;
  data.measure(round, [&] {
    launch<true>(data.in.view().data(), data.out.view().data(), bytes, queue,
                 {flag.view().data(), finished_blocks.view().data(), data.seed});
    await(flag.view().data(), data.seed);
  });
}

void measure_graph(vigil::sampler& round, vigil::device gpu, std::size_t bytes, bool copying) {
  launch_site site{gpu, bytes};
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamBeginCapture(site.queue.get(), cudaStreamCaptureModeRelaxed));
  site.enqueue(copying);
  check(cudaStreamEndCapture(site.queue.get(), &graph));
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphUpload(executable, site.queue.get()));
  site.data.measure(round, [&] {
    check(cudaGraphLaunch(executable, site.queue.get()));
    site.queue.synchronize();
  });
  check(cudaGraphExecDestroy(executable));
  check(cudaGraphDestroy(graph));
}

}  // namespace

vigil::contest::round prepare_launch(vigil::device gpu, std::size_t bytes) {
  return [gpu, site = std::make_shared<launch_site>(gpu, bytes)](vigil::sampler& round) {
    check(cudaSetDevice(gpu.ordinal()));
    site->measure(round, false);
  };
}

void add_launches(vigil::contest& contest, vigil::device gpu, std::size_t bytes) {
  contest.add("launch", [=](vigil::sampler& round) { prepare_launch(gpu, bytes)(round); });
  contest.add("launch-flag", [=](vigil::sampler& round) { measure_flag(round, gpu, bytes); });
  contest.add("stream",
              [=](vigil::sampler& round) { launch_site{gpu, bytes}.measure(round, true); });
  for (const bool copying : {false, true}) {
    contest.add("graph", [=](vigil::sampler& round) { measure_graph(round, gpu, bytes, copying); });
  }
}

void measure_launch_rate(vigil::sampler& round, vigil::device gpu, unsigned streams) {
  constexpr std::size_t batch = 1020;
  constexpr std::size_t words = small_payload_bytes / 4;
  constexpr std::size_t pitch = 16;
  in_place data{gpu, batch * pitch * 4};
  const std::vector<stream> queues(streams);
  std::uint32_t sent = 0;
  for (; round.more(); sent += batch) {
    for (std::uint32_t i = 0; i < batch; ++i) {
      const auto request = data.in.span().subspan(i * pitch, words);
      fill(request, sent + i);
      launch(request.data(), &data.out.span()[i * pitch], small_payload_bytes, queues[i % streams]);
    }
    for (const stream& queue : queues) queue.synchronize();
    for (std::uint32_t i = 0; i < batch; ++i) {
      vigil::sampler::check(is_answer(data.out.span().subspan(i * pitch, words), sent + i));
    }
  }
  if (sent > 0) round.record(1e6 * round.elapsed().count() / sent);
}

}  // namespace bench
