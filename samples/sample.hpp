#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>
#include <vector>
#include <vigil/measure.hpp>
#include <vigil/vigil.hpp>

#include "workloads/thread_counts.hpp"

// What the samples share. Without a GPU they check the same answers at a small size.
namespace sample {

inline vigil::device choose_device(const char* title) {
  static_cast<void>(std::setvbuf(stdout, nullptr, _IOLBF, 0));
  const bool gpu = vigil::device::cuda_count() > 0;
  const vigil::device where = gpu ? vigil::device::cuda() : vigil::device::host();
  std::printf("%s, on %s\n", title,
              gpu ? where.name().c_str() : "the host back end, as there is no GPU");
  return where;
}

inline vigil::sampling plan(vigil::device where) {
  return where.is_cuda() ? vigil::sampling{} : vigil::sampling{.rounds = 1, .round_samples = 50};
}

/// For work that fills the GPU: a block on each SM, but for the one that polls.
inline vigil::options on_every_sm(vigil::device where) {
  int sms = 2;
  if (where.is_cuda())
    cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, where.ordinal());
  return {.grid_blocks = sms - 1};
}

inline std::vector<vigil::latency> run_and_print(const vigil::contest& contest) {
  std::vector<vigil::latency> methods = contest.run();
  std::printf("%s", vigil::latency_table(methods).c_str());
  return methods;
}

/// Says why the sample cannot run, as on a GPU that is too small for it. Returns the exit status.
inline int report(const vigil::error& refusal) {
  static_cast<void>(std::fprintf(stderr, "%s\n", refusal.what()));
  return 1;
}

}  // namespace sample
