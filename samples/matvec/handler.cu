#include <vigil/matrix.hpp>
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

/// The whole matrix stays in the shared memory of the blocks.
template <std::uint32_t Side, unsigned Blocks>
struct OnChipMultiplier {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;
  using resident = vigil::matrix<float, Side, Side, Blocks>;
  using Vector = OnChipProduct<Side>::response;
  Matrix matrix;

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& rows) const {
    rows.load(team,
              [&](unsigned row, unsigned column) { return matrix.values[row * Side + column]; });
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const OnChipProduct<Side>& request, Vector& y,
                                    const resident& rows) const {
    rows.multiply(team, request.x, [&](unsigned row, float sum) { y[row] = sum; });
    team.all_gather(y);
  }
};

template <std::uint32_t Side>
using MultiplierFor = OnChipMultiplier<Side, Side <= 256 ? 8 : 64>;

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

    // A thread takes a whole short row, so that it has many reads in flight. Neighbours then write
    // neighbouring results, which cross the bus while other rows are being read.
    if (matrix.columns <= 256) {
      for (std::uint32_t row = team.rank(); row < matrix.rows; row += team.size()) {
        request.y[row] =
            dot(&matrix.values[std::size_t{row} * matrix.columns], space.x.data(), 0, fours, 1);
      }
      return;
    }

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

template <std::uint32_t Side>
vigil::runtime<OnChipProduct<Side>> OnChip<Side>::start(vigil::device where, Matrix matrix) {
  return vigil::start<OnChipProduct<Side>>(where, MultiplierFor<Side>{matrix});
}

template <std::uint32_t Side>
vigil::launcher<OnChipProduct<Side>> OnChip<Side>::make_launcher(vigil::device gpu, Matrix matrix) {
  return vigil::make_launcher<OnChipProduct<Side>>(gpu, MultiplierFor<Side>{matrix},
                                                   {.timeout = vigil::no_timeout});
}

template struct OnChip<256>;
template struct OnChip<1024>;

vigil::runtime<LargeProduct> start_large(vigil::device where, Matrix matrix, Workspace space,
                                         const vigil::options& settings) {
  return vigil::start<LargeProduct>(where, LargeMultiplier{matrix, space}, settings);
}

vigil::launcher<LargeProduct> make_large_launcher(vigil::device gpu, Matrix matrix, Workspace space,
                                                  vigil::options settings) {
  settings.timeout = vigil::no_timeout;
  return vigil::make_launcher<LargeProduct>(gpu, LargeMultiplier{matrix, space}, settings);
}
