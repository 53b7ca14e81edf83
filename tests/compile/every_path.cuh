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

template <bool ReplyOnly>
struct Tick {
  vigil::stream_id stream;
  vigil::dense_vector<__half, 64> x;
  using response = float;
  static constexpr bool reply_only = ReplyOnly;
  static constexpr bool first_block_replies = ReplyOnly;
  static constexpr bool latest_only = ReplyOnly;
};

// It stands apart, because a handler with batches has another kernel for its other requests too.
struct BatchHandler {
  static constexpr unsigned grid_blocks = 4, max_batch = 16;
  using resident = vigil::matrix<__half, 64, 64, grid_blocks>;
  struct stream_state {
    vigil::dense_vector<__half, 64> hidden;
  };
  struct workspace {
    vigil::dense_vectors<__half, 64, max_batch> hidden;
  };

  static VIGIL_HOST_DEVICE void load(vigil::grid team, resident& weights) {
    weights.load(team, [](unsigned, unsigned) { return 1.0F; });
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, vigil::batch<Tick<true>, stream_state> ticks,
                                    const resident& weights, workspace& own) const {
    const auto hidden = own.hidden.first(ticks.size());
    team.block().copy_each(
        ticks.size(), [&](unsigned i) -> auto& { return hidden[i]; },
        [&](unsigned i) -> auto& { return ticks.state(i).hidden; });
    weights.multiply(team, ticks.each(&Tick<true>::x),
                     [&](unsigned i, unsigned row, float sum) { hidden[i][row] += sum; });
    team.all_gather(hidden);
    team.all_reduce_each(
        ticks.size(), 64, [&](unsigned i, unsigned row) -> float { return hidden[i][row]; },
        [&](unsigned i, float total) { ticks.response(i) = total; });
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team,
                                    vigil::batch<Tick<false>, stream_state> ticks) const {
    if (team.rank() < ticks.size()) ticks.state(team.rank()).hidden = ticks[team.rank()].x;
    if (team.rank() == ticks[0].stream) ticks.fail(0, 1);
  }
};

using batch_paths = vigil::detail::handler_traits<BatchHandler, Tick<true>, Tick<false>>;
static_assert(vigil::detail::check_handler<BatchHandler, Tick<true>, Tick<false>>());
