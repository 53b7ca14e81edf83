// Written by `python -m vigil export`.

#include <cmath>
#include <limits>
#include <vigil/matrix.hpp>
#include <vigil/start.hpp>

#include "counter.hpp"

namespace counter {

struct Network {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = 1;
  vigil::view<const float> weights;

  struct resident {
    vigil::view<const float> weights;  // For what is too large to keep on the chip.
    vigil::matrix<float, 8, 8, vigil::every_block, 1> m0;
    float c1[8];
  };

  struct block_state {
    bool has_stepped;
    vigil::dense_vector<float, 8> v1;
    vigil::dense_vector<float, 8> v5;
    vigil::dense_vector<float, 8> v6;
  };

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, [[maybe_unused]] const Step& request,
                                    [[maybe_unused]] Step::response& out,
                                    [[maybe_unused]] const resident& net,
                                    [[maybe_unused]] block_state& own) const {
    each(team.block(), 8, [&](unsigned i) {
      const float t0 = request.value[i];
      const float t1 = own.v5[i];
      const float t2 = t0 + t1;
      own.v6[i] = t2;
    });
    each(team.block(), 8, [&](unsigned i) { out[i] = float(own.v6[i]); });
    if (team.block().rank() == 0) own.has_stepped = true;
  }

  /// After a reply: moves on to the next state, and does the work that needs nothing else.
  VIGIL_HOST_DEVICE void prepare(vigil::grid team, [[maybe_unused]] const resident& net,
                                 block_state& own) const {
    team.block().sync();
    if (own.has_stepped) {
      each(team.block(), 8, [&](unsigned i) { own.v1[i] = float(own.v6[i]); });
      if (team.block().rank() == 0) own.has_stepped = false;
    }
    net.m0.multiply(team, own.v1, [&](unsigned i, float s0) {
      const float t1 = net.c1[i];
      const float t2 = s0 + t1;
      const float t3 = tanhf(t2);
      own.v5[i] = t3;
    });
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Reset&, vigil::done&,
                                    [[maybe_unused]] block_state& own) const {
    each(team.block(), 8, [&](unsigned i) { own.v1[i] = 0; });
    team.block().sync();
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Update& update, vigil::done&,
                                    resident& net) const {
    Network{update.weights}.load(team, net);
  }

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& net) const {
    [[maybe_unused]] const float* from = weights.data();
    if (team.block().rank() == 0) net.weights = weights;
    net.m0.load(team, [&](unsigned row, unsigned column) { return from[0 + row * 8 + column]; });
    each(team.block(), 8, [&](unsigned i) { net.c1[i] = from[64 + i]; });
  }

  /// Once the block's earlier writes are visible.
  template <class Work>
  static VIGIL_HOST_DEVICE void each(vigil::block block, unsigned count, Work work) {
    block.sync();
    for (unsigned i = block.rank(); i < count; i += block.size()) work(i);
  }

  template <bool ByWarps, class Combine, class Store, class Term>
  static VIGIL_HOST_DEVICE void reduce_each(vigil::block block, vigil::index_range results,
                                            unsigned terms, float start, Combine combine,
                                            Store store, Term term) {
    const unsigned lanes = ByWarps ? block.warp().size() : 1;
    block.sync();
    for (unsigned i = results.first + block.rank() / lanes; i < results.last;
         i += block.size() / lanes) {
      float total = start;
      for (unsigned k = block.rank() % lanes; k < terms; k += lanes) total = combine(total, term(i, k));
      if constexpr (ByWarps) total = block.warp().reduce(total, combine);
      if (block.rank() % lanes == 0) store(i, total);
    }
  }

  // These pass on a NaN.
  static VIGIL_HOST_DEVICE float larger(float a, float b) { return a < b || b != b ? b : a; }
  static VIGIL_HOST_DEVICE float smaller(float a, float b) { return b < a || b != b ? b : a; }
  static VIGIL_HOST_DEVICE float clip(float x, float low, float high) {
    return smaller(larger(x, low), high);
  }

  static VIGIL_HOST_DEVICE float infinity() { return std::numeric_limits<float>::infinity(); }
  static VIGIL_HOST_DEVICE float softplus(float x) { return larger(x, 0) + log1pf(expf(-fabsf(x))); }
  static VIGIL_HOST_DEVICE float sigmoid(float x) {
#ifdef __CUDA_ARCH__
    return __fdividef(1, 1 + __expf(-x));
#else
    return 1 / (1 + expf(-x));
#endif
  }
};

runtime start(vigil::device where, vigil::view<const float> weights,
              const vigil::options& options) {
  if (weights.size() != weight_count) throw vigil::error{"vigil: these weights are not counter's"};
  return vigil::start<Step, Reset, Update>(where, Network{weights}, options);
}

}  // namespace counter
