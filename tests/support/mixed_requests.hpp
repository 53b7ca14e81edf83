#pragma once

#include <cstdint>
#include <vigil/vigil.hpp>

// Requests for every team on one server, short and long.
namespace test {

struct counted_sum {
  std::uint32_t count;  ///< The counter, with this request.
  std::uint32_t sum;    ///< Of the items.
};

/// Adds one to its counter without an atomic, so that a loss, repeat, swap or overlap shows.
template <vigil::detail::scope Team, std::size_t Capacity>
struct CountedSum {
  vigil::view<std::uint32_t> counter;
  std::uint32_t pause_ns;
  vigil::list<std::uint32_t, Capacity> items;
  using response = counted_sum;
};
using SoloSum = CountedSum<vigil::detail::scope::solo, 4>;
using WarpSum = CountedSum<vigil::detail::scope::warp, 4000>;
using BlockSum = CountedSum<vigil::detail::scope::block, 4000>;
using GridSum = CountedSum<vigil::detail::scope::grid, 4000>;

/// The handler does not serve this one.
struct Unknown {
  using response = int;
};

#define TEST_MIXED_REQUESTS SoloSum, WarpSum, BlockSum, GridSum
using mixed_channel = vigil::channel<TEST_MIXED_REQUESTS, Unknown>;
using mixed_runtime = vigil::runtime<TEST_MIXED_REQUESTS, Unknown>;

/// With 3 blocks of 256 threads, which fit a cluster, or 17 of 64, which have only two lookouts.
mixed_runtime start_mixed(vigil::device where, unsigned blocks, const vigil::options& = {});

}  // namespace test
