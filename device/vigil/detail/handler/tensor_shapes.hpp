#pragma once

#include <vigil/dense_vector.hpp>

// The sizes of the work in `vigil/tensors.hpp`, for both back ends.
namespace vigil {

/// Items `4 * quad` to `4 * quad + 3` of a row, with zeros beyond the row's end.
using four_floats = dense_vector<float, 4>;

/// That many independent products, each of `rows` by `columns` sums.
struct product_size {
  std::uint32_t groups;
  std::uint32_t rows;
  std::uint32_t columns;
};

/// How a product is computed. The rounding depends on these alone, and not on its size.
struct product_tiling {
  std::uint32_t depth;  ///< The terms of each sum.
  /// That many left matrices multiply the same columns, as the gates of a recurrent cell do.
  std::uint32_t stack = 1;
  /// A warp computes 16 rows of 8 times this many columns.
  std::uint32_t column_tiles = 1;
  /// That many warps of a block share the depth. It is a power of two, and at most their number.
  std::uint32_t slices = 1;
  bool in_halves = false;  ///< Whether both sides are rounded to half precision first.
};

struct recurrence_shape {
  std::uint32_t units;
  std::uint32_t gates;
  /// That many threads share each unit. It is a power of two up to 32, and a block has at least
  /// `units * lanes` threads. Each keeps `gates * units / lanes` weights in its registers.
  std::uint32_t lanes = 1;
};

namespace detail {

VIGIL_DETAIL_INLINE constexpr std::uint32_t parts_of(std::uint32_t count, std::uint32_t each) {
  return (count + each - 1) / each;
}

/// What a callback returns to do later, or something that does nothing if it returns `void`.
template <class Work, class... Arguments>
VIGIL_DETAIL_INLINE auto deferred_by(Work& work, Arguments... arguments) {
  if constexpr (std::is_void_v<decltype(work(arguments...))>) {
    work(arguments...);
    return [] {};
  } else {
    return work(arguments...);
  }
}

template <class Work, class... Arguments>
inline constexpr bool defers = !std::is_void_v<std::invoke_result_t<Work&, Arguments...>>;

}  // namespace detail
}  // namespace vigil
