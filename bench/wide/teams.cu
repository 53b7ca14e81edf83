#include "adders.cuh"

namespace bench {
namespace {

/// Its state gives all channels one server, as a grid does.
template <class Request, class Team>
struct CountingAdder {
  static constexpr bool runs_on_host = true;
  struct state {
    unsigned requests;
  };

  VIGIL_HOST_DEVICE void operator()(Team team, const Request& request, Request::response& out,
                                    state& counts) const {
    if (team.rank() == 0) ++counts.requests;
    request.answer(team, out);
  }
};

template <std::size_t Bytes>
std::vector<workload> on_each_team(vigil::device where) {
  using Request = AddOneToLast<Bytes, Bytes>;
  const auto problem = std::make_shared<const Additions<Request>>();
  std::vector<workload> teams;
  const auto add = [&](const char* team, const auto& handler) {
    add_vigil(teams.emplace_back(workload{team, Bytes, {}}), where, problem, handler);
  };
  add("warp", CountingAdder<Request, vigil::warp>{});
  if (!where.is_cuda()) return teams;
  add("block", CountingAdder<Request, vigil::block>{});
  add("8 blocks", GridAdder<Request, 8>{});
  add("64 blocks", GridAdder<Request, 64>{});
  return teams;
}

}  // namespace

std::vector<std::vector<workload>> team_workloads(vigil::device where) {
  return {on_each_team<small_payload_bytes>(where), on_each_team<1024>(where),
          on_each_team<4096>(where), on_each_team<16384>(where)};
}

}  // namespace bench
