#include "matvec.hpp"

void multiply_on_cpu(std::span<const float> matrix, std::span<const float> x, std::span<float> y,
                     bool all_cores) {
  // Four rows share each read of x, and their sums do not wait for one another.
#pragma omp parallel for if (all_cores)
  for (std::size_t first = 0; first < y.size(); first += 4) {
    const float* rows = &matrix[first * x.size()];
    float sums[4] = {};
    for (std::size_t column = 0; column < x.size(); ++column) {
      for (std::size_t row = 0; row < 4; ++row)
        sums[row] += rows[row * x.size() + column] * x[column];
    }
    for (std::size_t row = 0; row < 4; ++row) y[first + row] = sums[row];
  }
}
