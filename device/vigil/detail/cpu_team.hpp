#pragma once

#include <cstdint>
#include <cstring>
#include <vigil/combine.hpp>
#include <vigil/detail/crew.hpp>
#include <vigil/detail/seat.hpp>

namespace vigil::detail::cpu {

/// A warp, a block and a grid are all the same few threads.
template <scope Scope>
struct collectives {
  static std::uint32_t rank(const seat& me) { return me.host_rank; }
  static std::uint32_t size(const seat& /*me*/) { return crew::size; }
  static void sync(const seat& me) { static_cast<crew*>(me.meeting)->sync(); }

  template <class T, class Combine>
  static T reduce(const seat& me, T value, Combine combine) {
    return fold(me, value, crew::size, combine);
  }

  template <class T>
  static T exclusive_sum(const seat& me, T value) {
    return fold(me, value, rank(me), sum{});
  }

 private:
  template <class T, class Combine>
  static T fold(const seat& me, T value, std::uint32_t ranks, Combine combine) {
    auto& parts = static_cast<crew*>(me.meeting)->parts;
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
