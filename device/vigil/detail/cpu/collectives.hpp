#pragma once

#include <cstdint>
#include <cstring>
#include <vigil/detail/cpu/team.hpp>
#include <vigil/detail/server/team_context.hpp>

namespace vigil::detail::cpu {

/// A warp, a block and a grid are all the same few threads.
struct collectives {
  static std::uint32_t rank(const team_context& me) { return me.host_rank; }
  static std::uint32_t size(const team_context& /*me*/) { return cpu_team::size; }
  static void sync(const team_context& me) { static_cast<cpu_team*>(me.shared)->sync(); }

  template <class T, class Combine>
  static T reduce(const team_context& me, T value, Combine combine) {
    return fold(me, value, cpu_team::size, combine);
  }

  template <class T>
  static T exclusive_sum(const team_context& me, T value) {
    return fold(me, value, rank(me), std::plus<>{});
  }

 private:
  template <class T, class Combine>
  static T fold(const team_context& me, T value, std::uint32_t ranks, Combine combine) {
    auto& parts = static_cast<cpu_team*>(me.shared)->parts;
    std::memcpy(parts[rank(me)].data(), &value, sizeof(T));
    sync(me);
    T total{};
    for (std::uint32_t other = 0; other < ranks; ++other) {
      std::memcpy(static_cast<void*>(&value), parts[other].data(), sizeof(T));
      total = other == 0 ? value : static_cast<T>(combine(total, value));
    }
    sync(me);
    return total;
  }
};

}  // namespace vigil::detail::cpu
