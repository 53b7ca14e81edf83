#include <vigil/start.hpp>

#include "response_requests.hpp"

namespace test {
namespace {

struct Finder {
  static constexpr bool runs_on_host = true;

  template <class Team, class Request>
  static VIGIL_HOST_DEVICE void find(Team team, const Request& request, found& out) {
    if (team.rank() + 1 != team.size()) return;
    if (request.index >= 0) out.index = request.index;
    out.weight *= 2;
    out.untouched += 1;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::solo team, const Find<team_kind::solo>& request,
                                    found& out) const {
    find(team, request, out);
  }
  VIGIL_HOST_DEVICE void operator()(vigil::warp team, const Find<team_kind::warp>& request,
                                    found& out) const {
    find(team, request, out);
  }
  VIGIL_HOST_DEVICE void operator()(vigil::block team, const Find<team_kind::block>& request,
                                    found& out) const {
    find(team, request, out);
  }
  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Find<team_kind::grid>& request,
                                    found& out) const {
    find(team, request, out);
  }
};

}  // namespace

vigil::runtime<TEST_FIND_REQUESTS> start_finder(vigil::device where) {
  return vigil::start<TEST_FIND_REQUESTS>(where, Finder{});
}

vigil::launcher<TEST_FIND_REQUESTS> launch_finder(vigil::device gpu) {
  return vigil::make_launcher<TEST_FIND_REQUESTS>(gpu, Finder{});
}

bool zero_initialisers_cost_nothing() {
  struct zeros {
    std::array<float, 1000> values{};
    vigil::list<int, 4> items;
  };
  return vigil::detail::starts_as_zeros<zeros>() && !vigil::detail::starts_as_zeros<found>();
}

}  // namespace test
