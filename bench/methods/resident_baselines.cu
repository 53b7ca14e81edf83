#include <algorithm>
#include <cuda/atomic>

#include "baselines.hpp"
#include "cuda_support.hpp"
#include "in_place.hpp"

namespace bench {
namespace {

using system_word = cuda::atomic_ref<std::uint32_t, cuda::thread_scope_system>;

constexpr std::uint32_t stop = ~0U;
constexpr unsigned words_per_line = 16;
constexpr unsigned floor_pollers = 8;
constexpr unsigned pages = 4;
constexpr unsigned page_words = 1024;

__global__ void ping_kernel(std::uint32_t* request, std::uint32_t* reply) {
  for (std::uint32_t seen = 0; seen != stop;) {
    const std::uint32_t word = system_word{*request}.load(cuda::memory_order_relaxed);
    if (word != seen) system_word{*reply}.store(seen = word, cuda::memory_order_relaxed);
  }
}

/// A thread of each warp polls a line of its own, in its own slot of the period.
__global__ void floor_kernel(std::uint32_t* request, std::uint32_t* reply, unsigned period) {
  __shared__ std::uint32_t newest;
  __shared__ long long epoch;
  if (threadIdx.x == 0) {
    newest = 0;
    epoch = clock64();
  }
  __syncthreads();
  if (threadIdx.x % warpSize != 0) return;
  const unsigned poller = threadIdx.x / warpSize;
  const system_word line{request[poller * words_per_line]};
  long long slot = epoch + poller * period / floor_pollers;
  for (std::uint32_t seen = 0; seen != stop;) {
    while (clock64() < slot) {
    }
    const std::uint32_t word = line.load(cuda::memory_order_relaxed);
    if (word != seen && atomicMax(&newest, word) < word) {
      system_word{*reply}.store(word, cuda::memory_order_relaxed);
    }
    seen = word;
    while (slot < clock64()) slot += period;
  }
}

__global__ void textbook_kernel(std::uint32_t* request, std::uint32_t* reply,
                                const std::uint32_t* in, std::uint32_t* out, unsigned words) {
  __shared__ std::uint32_t flag;
  for (std::uint32_t seen = 0;;) {
    if (threadIdx.x == 0) {
      std::uint32_t word = seen;
      // Acquires the payload, from the release in resident::post.
      while (word == seen) word = system_word{*request}.load(cuda::memory_order_acquire);
      flag = word;
    }
    __syncthreads();
    seen = flag;
    if (seen == stop) return;
    if (threadIdx.x < words) out[threadIdx.x] = in[threadIdx.x] + 1;
    __syncthreads();
    // Releases the result, to the acquire in `await`.
    if (threadIdx.x == 0) system_word{*reply}.store(seen, cuda::memory_order_release);
  }
}

__global__ void survey_kernel(std::uint32_t* first_page, std::uint32_t* nearest) {
  for (unsigned read = 0, shortest = ~0U; read < 6 * pages; ++read) {
    const long long began = clock64();
    if (system_word{first_page[read % pages * page_words]}.load(cuda::memory_order_relaxed) != 0)
      return;
    const auto took = static_cast<unsigned>(clock64() - began);
    if (took < shortest) *nearest = read % pages;
    shortest = min(shortest, took);
  }
}

/// The page that the GPU reads soonest, as Vigil chooses one for its polls.
std::uint32_t* nearest_page(vigil::buffer<std::uint32_t>& memory) {
  const vigil::view<std::uint32_t> words = memory.view();
  const auto address = reinterpret_cast<std::uintptr_t>(words.data());
  std::uint32_t* const first_page = words.data() + (-address / sizeof(std::uint32_t)) % page_words;
  std::uint32_t& nearest = words[words.size() - 1];
  const stream queue;
  survey_kernel<<<1, 1, 0, queue.get()>>>(first_page, &nearest);
  queue.synchronize();
  return first_page + std::size_t{nearest} * page_words;
}

/// The flags and stream of a kernel that lives until this is destroyed.
class resident {
 public:
  resident(vigil::device gpu, unsigned copies)
      : copies_(copies),
        memory_(vigil::buffer<std::uint32_t>::mapped(gpu, std::size_t{pages + 1} * page_words)) {}
  ~resident() { post(stop); }

  void exchange(std::uint32_t word) const {
    post(word);
    await(reply, word);
  }

 private:
  static constexpr std::size_t reply_offset = page_words / 2;

  void post(std::uint32_t word) const {
    for (unsigned copy = 0; copy < copies_; ++copy) {
      __atomic_store_n(request + copy * words_per_line, word, __ATOMIC_RELEASE);
    }
  }

  unsigned copies_;
  vigil::buffer<std::uint32_t> memory_;

 public:
  std::uint32_t* const request = nearest_page(memory_);
  std::uint32_t* const reply = request + reply_offset;
  const stream queue;
};

void measure_words(vigil::sampler& round, resident& kernel) {
  check(cudaGetLastError());
  kernel.exchange(1);  // Like `vigil::start`, this waits until the kernel answers.
  for (std::uint32_t word = 2; round.more(); ++word) round.time([&] { kernel.exchange(word); });
}

}  // namespace

void add_pings(vigil::contest& contest, vigil::device gpu) {
  // The best period depends on the link and the clock.
  for (const unsigned period : {2400, 2800, 3300, 4000}) {
    contest.add("floor", [=](vigil::sampler& round) {
      resident kernel{gpu, floor_pollers};
      floor_kernel<<<1, floor_pollers * 32, 0, kernel.queue.get()>>>(kernel.request, kernel.reply,
                                                                     period);
      measure_words(round, kernel);
    });
  }
  contest.add("ping", [=](vigil::sampler& round) {
    resident kernel{gpu, 1};
    ping_kernel<<<1, 1, 0, kernel.queue.get()>>>(kernel.request, kernel.reply);
    measure_words(round, kernel);
  });
}

void add_textbook(vigil::contest& contest, vigil::device gpu, std::size_t bytes) {
  const auto words = static_cast<unsigned>(bytes / 4);
  if (words > 1024) return;
  contest.add("textbook", [=](vigil::sampler& round) {
    in_place data{gpu, bytes};
    resident kernel{gpu, 1};
    textbook_kernel<<<1, std::max(words, 32U), 0, kernel.queue.get()>>>(
        kernel.request, kernel.reply, data.in.view().data(), data.out.view().data(), words);
    check(cudaGetLastError());
    kernel.exchange(++data.seed);
    data.measure(round, [&] { kernel.exchange(data.seed); });
  });
}

}  // namespace bench
