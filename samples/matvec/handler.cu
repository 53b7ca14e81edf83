#include <vigil/start.hpp>

#include "matvec.hpp"

namespace {

struct alignas(16) Four {
  float a, b, c, d;
};

/// One thread's share of a dot product: every `step`th four from `first` on.
VIGIL_HOST_DEVICE float dot(const float* row, const float* x, std::uint32_t first,
                            std::uint32_t end, std::uint32_t step) {
  float sum = 0;
  for (std::uint32_t i = first; i < end; i += step) {
    const Four m = reinterpret_cast<const Four*>(row)[i];
    const Four v = reinterpret_cast<const Four*>(x)[i];
    sum += m.a * v.a + m.b * v.b + m.c * v.c + m.d * v.d;
  }
  return sum;
}

struct SmallMultiplier {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned block_threads = 1024;
  Matrix matrix;

  VIGIL_HOST_DEVICE void operator()(vigil::block team, const SmallProduct& request,
                                    SmallProduct::Vector& y) const {
    // A warp takes several rows at once, so that all their reads are in flight together.
    constexpr std::uint32_t rows = 8;
    const vigil::warp warp = team.warp();
    for (std::uint32_t first = team.rank() / warp.size() * rows; first < small_side;
         first += team.size() / warp.size() * rows) {
      float sums[rows] = {};
      for (std::uint32_t base = 0; base < small_side / 4; base += warp.size()) {
        const std::uint32_t i = base + warp.rank();
        for (std::uint32_t row = 0; row < rows; ++row) {
          sums[row] += dot(&matrix.values[(first + row) * small_side + 4 * i],
                           &request.x.values[4 * i], 0, 1, 1);
        }
      }
      for (std::uint32_t row = 0; row < rows; ++row) {
        const float total = warp.reduce(sums[row]);
        if (warp.rank() == 0) y.values[first + row] = total;
      }
    }
  }
};

struct LargeMultiplier {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned block_threads = 1024;
  Matrix matrix;
  Workspace space;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const LargeProduct& request,
                                    vigil::done&) const {
    // x crosses the bus once, not once for each row.
    const std::uint32_t fours = matrix.columns / 4;
    for (std::uint32_t i = team.rank(); i < fours; i += team.size()) {
      reinterpret_cast<Four*>(space.x.data())[i] =
          reinterpret_cast<const Four*>(request.x.data())[i];
    }
    team.sync();

    // A warp takes a slice of a row, so that a few long rows keep the grid busy too.
    const vigil::warp warp = team.warp();
    const auto pieces = static_cast<std::uint32_t>(space.partial_sums.size());
    const std::uint32_t slice = (fours - 1) / (pieces / matrix.rows) + 1;
    for (std::uint32_t piece = team.rank() / warp.size(); piece < pieces;
         piece += team.size() / warp.size()) {
      const float* row = &matrix.values[std::size_t{piece % matrix.rows} * matrix.columns];
      const std::uint32_t first = piece / matrix.rows * slice;
      const std::uint32_t end = first + slice < fours ? first + slice : fours;
      const float sum =
          warp.reduce(dot(row, space.x.data(), first + warp.rank(), end, warp.size()));
      if (warp.rank() == 0) space.partial_sums[piece] = sum;
    }
    team.sync();

    for (std::uint32_t row = team.rank(); row < matrix.rows; row += team.size()) {
      float sum = 0;
      for (std::uint32_t piece = row; piece < pieces; piece += matrix.rows) {
        sum += space.partial_sums[piece];
      }
      request.y[row] = sum;
    }
  }
};

}  // namespace

vigil::runtime<SmallProduct> start_small(vigil::device where, Matrix matrix) {
  return vigil::start<SmallProduct>(where, SmallMultiplier{matrix});
}

vigil::launcher<SmallProduct> make_small_launcher(vigil::device gpu, Matrix matrix) {
  return vigil::make_launcher<SmallProduct>(gpu, SmallMultiplier{matrix},
                                            {.timeout = vigil::no_timeout});
}

vigil::runtime<LargeProduct> start_large(vigil::device where, Matrix matrix, Workspace space) {
  return vigil::start<LargeProduct>(where, LargeMultiplier{matrix, space});
}

vigil::launcher<LargeProduct> make_large_launcher(vigil::device gpu, Matrix matrix,
                                                  Workspace space) {
  return vigil::make_launcher<LargeProduct>(gpu, LargeMultiplier{matrix, space},
                                            {.timeout = vigil::no_timeout});
}
