#include <vigil/matrix.hpp>
#include <vigil/start.hpp>

#include "gather_requests.hpp"

namespace test {
namespace {

template <unsigned Blocks>
struct Gatherer {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;

  struct block_state {
    vigil::dense_vector<int, Blocks> one_word;
    vigil::dense_vector<short, Blocks> one_half;
    vigil::dense_vector<short, std::size_t{3} * Blocks> three_halves;
  };

  template <class T, std::size_t Size>
  static VIGIL_HOST_DEVICE int count_wrong(vigil::grid team, vigil::dense_vector<T, Size>& own,
                                           int serial) {
    constexpr unsigned each = Size / Blocks;
    const vigil::block block = team.block();
    for (unsigned i = block.rank(); i < each; i += block.size()) {
      const unsigned item = team.block_index() * each + i;
      own[item] = static_cast<T>(serial + item);
    }
    team.all_gather(own);
    int wrong = 0;
    for (unsigned i = block.rank(); i < Size; i += block.size())
      wrong += own[i] != static_cast<T>(serial + i) ? 1 : 0;
    return wrong;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const GatherEqualParts& request, int& out,
                                    block_state& own) const {
    int wrong = count_wrong(team, own.one_word, request.serial);
    wrong += count_wrong(team, own.one_half, request.serial);
    wrong += count_wrong(team, own.three_halves, request.serial);
    wrong = team.all_reduce(wrong);
    if (team.rank() == 0) out = wrong;
  }
};

template <unsigned Blocks>
struct Mismatched {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;
  using resident = vigil::matrix<float, 64, 64, 8>;
  using block_state = vigil::dense_vector<float, 64>;

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& weights) const {
    weights.load(team, [](unsigned, unsigned) { return 1.0F; });
  }
  VIGIL_HOST_DEVICE void prepare(vigil::grid team, const resident& weights, block_state& x) const {
    weights.multiply(team, x, [&](unsigned row, float sum) { x[row] = sum; });
  }
  VIGIL_HOST_DEVICE void operator()(vigil::grid, const GatherEqualParts&, int&) const {}
};

}  // namespace

vigil::runtime<GatherEqualParts> start_gatherer(vigil::device where, unsigned blocks) {
  return blocks == 8 ? vigil::start<GatherEqualParts>(where, Gatherer<8>{})
                     : vigil::start<GatherEqualParts>(where, Gatherer<20>{});
}

vigil::runtime<GatherEqualParts> start_mismatched(vigil::device where, unsigned blocks) {
  return blocks == 4 ? vigil::start<GatherEqualParts>(where, Mismatched<4>{})
                     : vigil::start<GatherEqualParts>(where, Mismatched<12>{});
}

vigil::launcher<GatherEqualParts> launch_mismatched(vigil::device gpu) {
  return vigil::make_launcher<GatherEqualParts>(gpu, Mismatched<4>{});
}

}  // namespace test
