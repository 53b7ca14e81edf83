#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vigil/host_device.hpp>

enum class Stage : std::uint8_t { blur, sharpen, gamma, gradient, threshold, dilate, erode };

/// Denoises a grey frame, finds its edges, and closes the gaps in them.
inline constexpr Stage pipeline[] = {
    Stage::erode,    Stage::dilate, Stage::blur,      Stage::blur,   Stage::gamma, Stage::sharpen,
    Stage::gradient, Stage::blur,   Stage::threshold, Stage::dilate, Stage::erode, Stage::blur};
inline constexpr int stage_count = sizeof pipeline / sizeof pipeline[0];

/// Calls `action.template operator()<Kind>(position)` for each stage in turn.
template <class Action>
VIGIL_HOST_DEVICE void for_each_stage(Action action) {
  [&]<int... Position>(std::integer_sequence<int, Position...>) {
    (action.template operator()<pipeline[Position]>(Position), ...);
  }(std::make_integer_sequence<int, stage_count>{});
}

/// A stage's output for a pixel that is not on the border.
template <Stage Kind>
VIGIL_HOST_DEVICE std::uint8_t filter(const std::uint8_t* pixel, int width) {
  const auto at = [&](int x, int y) -> int { return pixel[y * width + x]; };
  const auto row = [&](int y) { return at(-1, y) + 2 * at(0, y) + at(1, y); };
  const auto column = [&](int x) { return at(x, -1) + 2 * at(x, 0) + at(x, 1); };
  const auto magnitude = [](int value) { return value < 0 ? -value : value; };
  int value = at(0, 0);
  if constexpr (Kind == Stage::blur) {
    value = (row(-1) + 2 * row(0) + row(1)) / 16;
  } else if constexpr (Kind == Stage::sharpen) {
    value = 5 * value - at(-1, 0) - at(1, 0) - at(0, -1) - at(0, 1);
  } else if constexpr (Kind == Stage::gamma) {
    value = value * value / 256;
  } else if constexpr (Kind == Stage::gradient) {
    value = magnitude(row(1) - row(-1)) + magnitude(column(1) - column(-1));
  } else if constexpr (Kind == Stage::threshold) {
    value = value > 40 ? value : 0;
  } else {
    for (int i = 0; i < 9; ++i) {
      const int other = at(i % 3 - 1, i / 3 - 1);
      value = Kind == Stage::dilate ? std::max(value, other) : std::min(value, other);
    }
  }
  return static_cast<std::uint8_t>(std::min(std::max(value, 0), 255));
}

/// A pixel's part in a frame's checksum, which depends on where the pixel is.
VIGIL_HOST_DEVICE inline std::uint32_t checksum_part(std::uint32_t index, std::uint8_t pixel) {
  return (2 * index + 1) * pixel;
}

/// Filters every `step`th pixel from `first` on, and returns their part of the checksum.
/// The border passes through unchanged.
template <Stage Kind>
VIGIL_HOST_DEVICE std::uint32_t run_stage(const std::uint8_t* in, std::uint8_t* out,
                                          std::uint32_t width, std::uint32_t pixels,
                                          std::uint32_t first, std::uint32_t step) {
  std::uint32_t checksum = 0;
  for (std::uint32_t i = first; i < pixels; i += step) {
    const bool border = i < width || i >= pixels - width || (i + 1) % width < 2;
    const std::uint8_t pixel = border ? in[i] : filter<Kind>(in + i, static_cast<int>(width));
    out[i] = pixel;
    checksum += checksum_part(i, pixel);
  }
  return checksum;
}
