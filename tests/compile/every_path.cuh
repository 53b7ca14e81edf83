#pragma once

// A handler that takes each path of the kernel.

#include <vigil/handler.hpp>
#include <vigil/matrix.hpp>

template <class Team, bool ReplyOnly, size_t Capacity>
struct Copy {
  vigil::view<const int> table;
  vigil::list<int, Capacity> items;
  using response = vigil::list<int, Capacity>;
  using team = Team;
  static constexpr bool reply_only = ReplyOnly;
};

struct Multiply {
  vigil::dense_vector<__half, 64> x;
  using response = float;
  static constexpr bool reply_only = true;
  static constexpr bool first_block_replies = true;
};

template <unsigned Blocks>
struct Handler {
  static constexpr unsigned grid_blocks = Blocks;
  using resident = vigil::matrix<__half, 64, 64, grid_blocks>;
  using registers = vigil::register_matrix<__half, 64, 64, grid_blocks>;
  using block_state = vigil::dense_vector<float, 64>;
  vigil::view<const int> table;

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& weights, registers& more) const {
    more.load(team, [](unsigned, unsigned) { return 1.0F; });
    weights.load(team, [&](unsigned row, unsigned column) { return table[row * 64 + column]; });
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Multiply& request, float& out,
                                    const resident& weights, block_state& y,
                                    const registers& more) const {
    weights.multiply(team, request.x, [&](unsigned row, float sum) { y[row] = sum; });
    more.multiply(team, request.x, [&](unsigned row, float sum) { y[row] += sum; });
    team.all_gather(y);
    out = team.all_reduce(y[team.rank() % 64]);
  }

  template <class Team, bool ReplyOnly, size_t Capacity>
  VIGIL_HOST_DEVICE void operator()(typename Copy<Team, ReplyOnly, Capacity>::team team,
                                    const Copy<Team, ReplyOnly, Capacity>& request,
                                    vigil::list<int, Capacity>& out) const {
    out[team.rank()] = team.reduce(request.table[request.items[0]] + table[team.rank()]);
  }
};

using OnSolo = Copy<vigil::solo, true, 4>;
using OnWarp = Copy<vigil::warp, false, 32>;
using OnBlock = Copy<vigil::block, false, 1024>;
using OnGrid = Copy<vigil::grid, false, 1024>;
using every_path =
    vigil::detail::handler_traits<Handler<4>, OnSolo, OnWarp, OnBlock, OnGrid, Multiply>;
static_assert(
    vigil::detail::check_handler<Handler<4>, OnSolo, OnWarp, OnBlock, OnGrid, Multiply>());
