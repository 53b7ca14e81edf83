// Instantiates each path of the kernel, for the checks on its PTX.

#include <vigil/start.hpp>

template <class Team, bool ReplyOnly, std::size_t Capacity>
struct Copy {
  vigil::view<const int> table;
  vigil::list<int, Capacity> items;
  using response = vigil::list<int, Capacity>;
  static constexpr bool reply_only = ReplyOnly;
};

struct Handler {
  vigil::view<const int> table;

  template <class Team, bool ReplyOnly, std::size_t Capacity>
  VIGIL_HOST_DEVICE void operator()(std::type_identity_t<Team> team,
                                    const Copy<Team, ReplyOnly, Capacity>& request,
                                    vigil::list<int, Capacity>& out) const {
    out[team.rank()] = team.reduce(request.table[request.items[0]] + table[team.rank()]);
  }
};

auto start_every_path(vigil::device gpu) {
  return vigil::start<Copy<vigil::solo, true, 4>, Copy<vigil::warp, false, 32>,
                      Copy<vigil::block, false, 1024>, Copy<vigil::grid, false, 1024>>(gpu,
                                                                                       Handler{});
}
