#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <vector>

#include "frames.hpp"
#include "stages.hpp"

namespace {

using Window = std::array<int, 9>;

int filter_window(Stage stage, const Window& window) {
  const auto weighted = [&](const Window& weights) {
    return std::inner_product(window.begin(), window.end(), weights.begin(), 0);
  };
  switch (stage) {
    case Stage::blur: return weighted({1, 2, 1, 2, 4, 2, 1, 2, 1}) / 16;
    case Stage::sharpen: return weighted({0, -1, 0, -1, 5, -1, 0, -1, 0});
    case Stage::gamma: return window[4] * window[4] / 256;
    case Stage::gradient:
      return std::abs(weighted({-1, -2, -1, 0, 0, 0, 1, 2, 1})) +
             std::abs(weighted({-1, 0, 1, -2, 0, 2, -1, 0, 1}));
    case Stage::threshold: return window[4] > 40 ? window[4] : 0;
    case Stage::dilate: return std::ranges::max(window);
    default: return std::ranges::min(window);
  }
}

}  // namespace

std::uint32_t reference_checksum(std::span<const std::uint8_t> frame, int width) {
  std::vector<int> image(frame.begin(), frame.end());
  const int height = static_cast<int>(image.size()) / width;
  for (const Stage stage : pipeline) {
    const std::vector<int> before = image;
    for (int y = 1; y < height - 1; ++y) {
      for (int x = 1; x < width - 1; ++x) {
        Window window{};
        for (int i = 0; i < 9; ++i) window[i] = before[(y + i / 3 - 1) * width + x + i % 3 - 1];
        image[y * width + x] = std::clamp(filter_window(stage, window), 0, 255);
      }
    }
  }
  std::uint32_t checksum = 0;
  for (std::uint32_t i = 0; i < image.size(); ++i) checksum += (2 * i + 1) * image[i];
  return checksum;
}
