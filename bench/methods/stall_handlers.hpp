#pragma once

#include <cuda_runtime_api.h>

#include <chrono>

#include "requests.hpp"

namespace bench {

struct Nap {
  std::uint64_t nanoseconds;
  using response = vigil::done;
};

using napping_adder = vigil::runtime<AddOne<small_payload_bytes, true>, Nap>;

/// A `wide` one is a cluster of 8 blocks with 128 KiB resident in each.
napping_adder start_napping_adder(vigil::device gpu, bool wide, const vigil::options& settings);

/// A kernel of one thread that does nothing for so long.
void launch_nap(std::chrono::nanoseconds length, cudaStream_t stream);

}  // namespace bench
