#pragma once

#include <cstddef>
#include <vigil/device.hpp>
#include <vigil/measure.hpp>

// What Vigil is measured against. All of it needs a GPU, which must be the current one.
namespace bench {

/// `floor` and `ping`.
void add_pings(vigil::contest& contest, vigil::device gpu);
void add_textbook(vigil::contest& contest, vigil::device gpu, std::size_t bytes);
/// `launch`, `launch-flag`, `stream` and `graph`.
void add_launches(vigil::contest& contest, vigil::device gpu, std::size_t bytes);

/// Sets `launch` up, and returns what measures one round of it.
vigil::contest::round prepare_launch(vigil::device gpu, std::size_t bytes);

/// Launches back to back on that many streams, and records the mean time of one.
void measure_launch_rate(vigil::sampler& round, vigil::device gpu, unsigned streams);

}  // namespace bench
