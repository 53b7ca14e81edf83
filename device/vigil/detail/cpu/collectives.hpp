#pragma once

#include <cstdint>
#include <cstring>
#include <vigil/detail/cpu/team.hpp>
#include <vigil/detail/handler/team_context.hpp>

namespace vigil::detail::cpu {

/// A warp, a block and a grid are all the same few threads. Only a grid that declares its blocks
/// has more, each of one thread.
template <scope Scope>
struct collectives {
  static std::uint32_t rank(const team_context& me) { return is_alone(me) ? 0 : me.host_rank; }
  static std::uint32_t size(const team_context& me) { return is_alone(me) ? 1 : team_of(me).size; }
  static std::uint32_t blocks(const team_context& me) { return team_of(me).blocks; }
  static std::uint32_t block_index(const team_context& me) { return me.host_rank % blocks(me); }
  static void sync(const team_context& me) {
    if (size(me) > 1) team_of(me).sync();
  }

  template <class T>
  static void all_gather(const team_context& me, T* own, std::uint32_t count) {
    auto& parts = team_of(me).parts;
    std::memcpy(parts[rank(me)].data(), static_cast<void*>(&own), sizeof(T*));
    sync(me);
    const std::uint32_t each = share_size(count, blocks(me));
    for (std::uint32_t i = 0; i < count; ++i) {
      const T* theirs = nullptr;
      std::memcpy(static_cast<void*>(&theirs), parts[i / each].data(), sizeof(T*));
      if (i / each != block_index(me)) own[i] = theirs[i];
    }
    sync(me);
  }

  template <class T, class Combine>
  static T reduce(const team_context& me, T value, Combine combine) {
    return is_alone(me) ? value : fold(me, value, size(me), combine);
  }

  template <class T>
  static T exclusive_sum(const team_context& me, T value) {
    return is_alone(me) ? T{} : fold(me, value, rank(me), std::plus<>{});
  }

 private:
  static cpu_team& team_of(const team_context& me) { return *static_cast<cpu_team*>(me.shared); }
  static bool is_alone(const team_context& me) { return Scope != scope::grid && blocks(me) > 1; }

  template <class T, class Combine>
  static T fold(const team_context& me, T value, std::uint32_t ranks, Combine combine) {
    auto& parts = team_of(me).parts;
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
