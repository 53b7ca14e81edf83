#include <algorithm>
#include <cub/block/block_reduce.cuh>
#include <map>
#include <memory>
#include <numeric>

#include "../cuda_stream.hpp"
#include "frames.hpp"
#include "stages.hpp"

namespace {

constexpr unsigned threads = 512;

/// Only the last stage is given `checksums`, one for each block.
template <Stage Kind>
__global__ void stage_kernel(const std::uint8_t* in, std::uint8_t* out, Scratch scratch,
                             std::uint32_t* checksums) {
  const std::uint32_t mine =
      run_stage<Kind>(in, out, scratch.width, scratch.pixels, blockIdx.x * threads + threadIdx.x,
                      gridDim.x * threads);
  if (checksums == nullptr) return;
  const std::uint32_t total = cub::BlockReduce<std::uint32_t, threads>{}.Sum(mine);
  if (threadIdx.x == 0) checksums[blockIdx.x] = total;
}

class Launches {
 public:
  Launches(vigil::device gpu, Scratch scratch)
      : scratch_(scratch),
        checksums_(vigil::buffer<std::uint32_t>::mapped(
            gpu, std::min((scratch.pixels - 1) / threads + 1, 512U))) {}
  ~Launches() {
    for (const auto& [frame, graph] : graphs_) cudaGraphExecDestroy(graph);
  }

  std::uint32_t process(const std::uint8_t* frame, bool as_graph) {
    if (as_graph) {
      sample::check(cudaGraphLaunch(graph_for(frame), stream_.get()));
    } else {
      enqueue(frame, std::make_integer_sequence<int, stage_count>{});
    }
    stream_.wait();
    return std::reduce(checksums_.span().begin(), checksums_.span().end());
  }

 private:
  template <int... Position>
  void enqueue(const std::uint8_t* frame, std::integer_sequence<int, Position...>) {
    (launch<pipeline[Position]>(Position == 0 ? frame : scratch_.output_of(Position - 1), Position),
     ...);
  }

  template <Stage Kind>
  void launch(const std::uint8_t* in, int stage) {
    stage_kernel<Kind><<<checksums_.size(), threads, 0, stream_.get()>>>(
        in, scratch_.output_of(stage), scratch_,
        stage + 1 == stage_count ? checksums_.view().data() : nullptr);
  }

  cudaGraphExec_t graph_for(const std::uint8_t* frame) {
    cudaGraphExec_t& executable = graphs_[frame];
    if (executable != nullptr) return executable;
    cudaGraph_t graph = nullptr;
    sample::check(cudaStreamBeginCapture(stream_.get(), cudaStreamCaptureModeRelaxed));
    enqueue(frame, std::make_integer_sequence<int, stage_count>{});
    sample::check(cudaStreamEndCapture(stream_.get(), &graph));
    sample::check(cudaGraphInstantiate(&executable, graph));
    sample::check(cudaGraphDestroy(graph));
    return executable;
  }

  Scratch scratch_;
  vigil::buffer<std::uint32_t> checksums_;
  sample::cuda_stream stream_;
  std::map<const std::uint8_t*, cudaGraphExec_t> graphs_;
};

}  // namespace

std::function<std::uint32_t(const Process&)> make_launched_pipeline(vigil::device gpu,
                                                                    Scratch scratch,
                                                                    bool as_graph) {
  return [as_graph, launches = std::make_shared<Launches>(gpu, scratch)](const Process& request) {
    return launches->process(request.frame.data(), as_graph);
  };
}
