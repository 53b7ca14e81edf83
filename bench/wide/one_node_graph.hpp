#pragma once

#include "../methods/cuda_support.hpp"

namespace bench {

/// A CUDA graph of one kernel, whose arguments can be changed between launches.
class one_node_graph {
 public:
  /// `launch_kernel()` launches that kernel on `queue`, where it is captured and does not run.
  template <class Launch>
  one_node_graph(const stream& queue, Launch launch_kernel) : queue_(queue.get()) {
    check(cudaStreamBeginCapture(queue_, cudaStreamCaptureModeRelaxed));
    launch_kernel();
    check(cudaStreamEndCapture(queue_, &graph_));
    std::size_t count = 1;
    check(cudaGraphGetNodes(graph_, &node_, &count));
    check(cudaGraphKernelNodeGetParams(node_, &node_params_));
    check(cudaGraphInstantiate(&executable_, graph_, cudaGraphInstantiateFlagUseNodePriority));
    check(cudaGraphUpload(executable_, queue_));
  }
  one_node_graph(const one_node_graph&) = delete;
  one_node_graph& operator=(const one_node_graph&) = delete;
  ~one_node_graph() {
    cudaGraphExecDestroy(executable_);
    cudaGraphDestroy(graph_);
  }

  /// Launches that are already under way keep their own blocks and arguments.
  void change(unsigned blocks, const void** arguments) {
    node_params_.gridDim = {blocks, 1, 1};
    node_params_.kernelParams = const_cast<void**>(arguments);
    check(cudaGraphExecKernelNodeSetParams(executable_, node_, &node_params_));
  }

  void launch() const { check(cudaGraphLaunch(executable_, queue_)); }

 private:
  cudaStream_t queue_;
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
  cudaGraphNode_t node_ = nullptr;
  cudaKernelNodeParams node_params_{};
};

}  // namespace bench
