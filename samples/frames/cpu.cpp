#include <algorithm>

#include "frames.hpp"
#include "stages.hpp"

namespace {

template <Stage Kind>
[[gnu::flatten]] void filter_row(const std::uint8_t* __restrict in, std::uint8_t* __restrict out,
                                 int width) {
  out[0] = in[0];
  for (int x = 1; x < width - 1; ++x) out[x] = filter<Kind>(in + x, width);
  out[width - 1] = in[width - 1];
}

}  // namespace

std::uint32_t process_on_cpu(const std::uint8_t* frame, Scratch scratch, bool all_cores) {
  const std::uint32_t width = scratch.width;
  std::uint32_t checksum = 0;
#pragma omp parallel if (all_cores)
  {
    const std::uint8_t* in = frame;
    for_each_stage([&]<Stage Kind>(int stage) {
      std::uint8_t* out = scratch.output_of(stage);
#pragma omp for
      for (std::uint32_t row = 0; row < scratch.pixels; row += width) {
        if (row == 0 || row + width == scratch.pixels) {
          std::copy_n(in + row, width, out + row);
        } else {
          filter_row<Kind>(in + row, out + row, static_cast<int>(width));
        }
      }
      in = out;
    });
#pragma omp for reduction(+ : checksum)
    for (std::size_t i = 0; i < scratch.pixels; ++i) {
      checksum += checksum_part(static_cast<std::uint32_t>(i), in[i]);
    }
  }
  return checksum;
}
