#pragma once

#include <omp.h>

#include <vector>

namespace sample {

/// The numbers of threads that are worth trying for a CPU's version.
inline std::vector<unsigned> thread_counts() {
  std::vector<unsigned> counts{1};
  for (int threads = 4; threads <= omp_get_max_threads() && threads <= 16; threads *= 2) {
    counts.push_back(threads);
  }
  return counts;
}

}  // namespace sample
