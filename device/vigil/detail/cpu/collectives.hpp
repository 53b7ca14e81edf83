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
  static void all_gather(const team_context& me, strided<T> own, std::uint32_t count) {
    auto& parts = team_of(me).parts;
    std::memcpy(parts[rank(me)].data(), &own, sizeof own);
    sync(me);
    const std::uint32_t each = share_size(count, blocks(me));
    for (std::uint32_t i = 0; i < count; ++i) {
      if (i / each == block_index(me)) continue;
      strided<T> theirs{};
      std::memcpy(static_cast<void*>(&theirs), parts[i / each].data(), sizeof theirs);
      for (std::uint32_t vector = 0; vector < own.count; ++vector)
        own[vector][i] = theirs[vector][i];
    }
    sync(me);
  }

  /// This block has `items` of each vector, and the first `sharing` blocks have any.
  template <class T, class Item, class Take, class Combine>
  static void all_reduce_each(const team_context& me, std::uint32_t vectors, std::uint32_t items,
                              std::uint32_t sharing, Item item, Take take, Combine combine) {
    // Without declared blocks, the threads are one block, and so each has the whole share.
    const bool takes = blocks(me) > 1 || rank(me) == 0;
    sync(me);
    for (std::uint32_t vector = 0; vector < vectors; ++vector) {
      T own{};
      for (std::uint32_t i = 0; takes && i < items; ++i)
        own = i == 0 ? item(vector, i) : static_cast<T>(combine(own, item(vector, i)));
      const T total = fold(me, own, sharing, combine);
      if (takes) take(vector, total);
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
