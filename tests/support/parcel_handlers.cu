#include <vigil/start.hpp>

#include "handler_waits.hpp"
#include "parcel_requests.hpp"

namespace test {
namespace {

template <unsigned MaxBatch>
struct Courier : Waiter {
  using Waiter::operator();
  static constexpr unsigned grid_blocks = 2;
  static constexpr unsigned block_threads = 128;
  static constexpr unsigned max_batch = MaxBatch;

  struct block_state {
    std::uint32_t batches;
    std::uint32_t prepared;
  };

  VIGIL_HOST_DEVICE void prepare(vigil::grid team, block_state& own) const {
    if (team.block().rank() == 0) own.prepared = own.batches;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, vigil::batch<Parcel> parcels,
                                    block_state& own) const {
    for (unsigned i = 0; i < parcels.size(); ++i) {
      const auto& items = parcels[i].items;
      parcel_receipt& out = parcels.response(i);
      if (team.rank() == 0) {
        out.batch_size = parcels.size();
        out.earlier_batches = own.prepared;
        if (!out.items.resize(items.size())) parcels.fail(i, 1);
      }
      // Adding shows a response that was not zeroed.
      for (std::size_t k = team.rank(); k < items.size(); k += team.size())
        out.items[k] += items[items.size() - 1 - k];
    }
    if (team.block().rank() == 0) ++own.batches;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, vigil::batch<Crate> crates,
                                    block_state& own) const {
    for (unsigned i = 0; i < crates.size(); ++i) {
      for (unsigned k = team.rank(); k < crates[i].words.size(); k += team.size())
        crates.response(i)[k] += crates[i].words[k] + k;
    }
    if (team.block().rank() == 0) ++own.batches;
  }
};

}  // namespace

vigil::runtime<Parcel, Crate, Wait> start_parcels(vigil::device where, unsigned max_batch,
                                                  const vigil::options& settings) {
  return max_batch == 1 ? vigil::start<Parcel, Crate, Wait>(where, Courier<1>{}, settings)
                        : vigil::start<Parcel, Crate, Wait>(where, Courier<6>{}, settings);
}

}  // namespace test
