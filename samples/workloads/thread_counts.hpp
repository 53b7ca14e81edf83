#pragma once

#include <omp.h>

#include <utility>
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

/// How threads share a batch. Each group of `row_parts` threads takes some of the vectors, and each
/// of its threads some of the rows.
struct thread_split {
  unsigned threads;
  unsigned row_parts;

  [[nodiscard]] unsigned groups() const { return threads / row_parts; }
};

/// The splits that are worth trying when that many callers share the cores.
inline std::vector<thread_split> thread_splits(unsigned callers = 1) {
  std::vector<thread_split> splits{{1, 1}};
  for (const unsigned threads : thread_counts()) {
    if (threads == 1 || std::cmp_greater(threads * callers, omp_get_max_threads())) continue;
    for (const unsigned row_parts : thread_counts()) {
      if (row_parts <= threads) splits.push_back({threads, row_parts});
    }
  }
  return splits;
}

}  // namespace sample
