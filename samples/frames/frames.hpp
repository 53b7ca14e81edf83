#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vigil/vigil.hpp>

/// The two preallocated images that the stages write in turn.
struct Scratch {
  std::uint32_t width, pixels;
  vigil::view<std::uint8_t> images;

  [[nodiscard]] VIGIL_HOST_DEVICE std::uint8_t* output_of(int stage) const {
    return &images[stage % 2 == 0 ? 0 : pixels];
  }
};

/// Runs every stage on a frame that is on the device. Answered with the last image's checksum.
struct Process {
  vigil::view<const std::uint8_t> frame;
  using response = std::uint32_t;
};

vigil::runtime<Process> start_pipeline(vigil::device where, Scratch scratch,
                                       const vigil::options& settings);

/// The same with a launch for each stage, on a stream or replayed as a graph.
std::function<std::uint32_t(const Process&)> make_launched_pipeline(vigil::device gpu,
                                                                    Scratch scratch, bool as_graph);

std::uint32_t process_on_cpu(const std::uint8_t* frame, Scratch scratch, bool all_cores);
std::uint32_t reference_checksum(std::span<const std::uint8_t> frame, int width);
