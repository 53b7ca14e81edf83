#pragma once

// A handler that takes each path of the kernel.

#include <vigil/handler.hpp>

template <class Team, bool ReplyOnly, size_t Capacity>
struct Copy {
  vigil::view<const int> table;
  vigil::list<int, Capacity> items;
  using response = vigil::list<int, Capacity>;
  using team = Team;
  static constexpr bool reply_only = ReplyOnly;
};

struct Handler {
  vigil::view<const int> table;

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
using every_path = vigil::detail::handler_traits<Handler, OnSolo, OnWarp, OnBlock, OnGrid>;
static_assert(vigil::detail::check_handler<Handler, OnSolo, OnWarp, OnBlock, OnGrid>());
