#pragma once

#include <array>
#include <cstdint>
#include <vigil/vigil.hpp>

#include "requests.hpp"

// Long requests for batches, and requests whose length varies.
namespace test {

struct parcel_receipt {
  std::uint32_t batch_size;
  std::uint32_t earlier_batches;  ///< Of both types, as `prepare` saw them in the `block_state`.
  vigil::list<std::uint32_t, 200> items;  ///< The request's, in reverse.
};

struct Parcel {
  vigil::list<std::uint32_t, 200> items;
  using response = parcel_receipt;
  static constexpr bool reply_only = true;
};

/// At 6 KiB, it is too long for a GPU to poll. It is answered with each word plus its index.
struct Crate {
  std::array<std::uint32_t, 1537> words;
  using response = std::array<std::uint32_t, 1537>;
  static constexpr bool reply_only = true;
};

/// `max_batch` is 1 or 6. The handler has a `block_state`, and the fewest threads allowed.
vigil::runtime<Parcel, Crate, Wait> start_parcels(vigil::device where, unsigned max_batch,
                                                  const vigil::options&);

}  // namespace test
