// Multiplies a resident matrix by new vectors, and shows the size at which launching stops
// mattering.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "../sample.hpp"
#include "matvec.hpp"

namespace {

using floats = vigil::buffer<float>;

std::vector<float> random_numbers(std::size_t count, unsigned seed) {
  std::vector<float> numbers(count);
  std::ranges::generate(numbers, [random = std::mt19937{seed}]() mutable {
    return static_cast<float>(random()) / 0x1p31F - 1;
  });
  return numbers;
}

class Problem {
 public:
  Problem(vigil::device where, std::uint32_t rows, std::uint32_t columns)
      : where_(where),
        values_(random_numbers(std::size_t{rows} * columns, 1)),
        resident_(floats::on_device(where, values_.size())),
        x_(floats::mapped(where, columns)),
        y_(floats::mapped(where, rows)),
        local_x_(floats::on_device(where, columns)),
        partial_sums_(floats::on_device(where, std::size_t{rows} * (1 + columns / 65536))),
        matrix_{resident_.view(), rows, columns} {
    resident_.upload(values_);
    for (unsigned i = 0; i < 2; ++i) {
      inputs_[i] = random_numbers(columns, i + 2);
      expected_[i].resize(rows);
      for (std::size_t row = 0; row < rows; ++row) {
        for (std::size_t column = 0; column < columns; ++column) {
          expected_[i][row] += double{values_[row * columns + column]} * inputs_[i][column];
        }
      }
    }
  }

  void compare() {
    std::printf("\n%u × %u\n", matrix_.rows, matrix_.columns);
    const Workspace space{local_x_.view(), partial_sums_.view()};
    const LargeProduct vectors{x_.view(), y_.view()};
    vigil::sampling plan = sample::plan(where_);
    plan.round_time = std::chrono::milliseconds{60};
    vigil::contest contest{plan};

    // Of a method's variants, the fastest counts.
    add_on_chip<256>(contest);
    add_on_chip<1024>(contest);
    for (const vigil::options& settings : {vigil::options{}, sample::on_every_sm(where_)}) {
      contest.add("vigil", [&, settings](vigil::sampler& round) {
        const auto runtime = start_large(where_, matrix_, space, settings);
        measure(round, [&] { return runtime.call(vectors).value(); });
      });
      if (!where_.is_cuda()) break;
      contest.add("launch", [&, settings](vigil::sampler& round) {
        auto launcher = make_large_launcher(where_, matrix_, space, settings);
        measure(round, [&] { return launcher.call(vectors).value(); });
      });
    }
    if (where_.is_cuda()) {
      for (const bool copying : {false, true}) {
        multiply_with_cublas(matrix_, vectors, space, copying);  // Loads its kernels.
        contest.add("cuBLAS", [&, copying](vigil::sampler& round) {
          measure(round, [&] { multiply_with_cublas(matrix_, vectors, space, copying); });
        });
      }
    }
    for (const bool all_cores : {false, true}) {
      contest.add("cpu", [&, all_cores](vigil::sampler& round) {
        measure(round, [&] { multiply_on_cpu(values_, x_.span(), y_.span(), all_cores); });
      });
    }
    sample::run_and_print(contest);
  }

 private:
  template <class Multiply>
  void measure(vigil::sampler& round, Multiply multiply) {
    for (std::size_t i = 0; round.more(); i = 1 - i) {
      x_.upload(inputs_[i]);
      round.time(multiply);
      check(y_.span(), i);
    }
  }

  template <std::uint32_t Side>
  void add_on_chip(vigil::contest& contest) {
    if (matrix_.rows != Side || matrix_.columns != Side) return;
    contest.add("vigil", [this](vigil::sampler& round) {
      measure_on_chip<Side>(round, OnChip<Side>::start(where_, matrix_));
    });
    if (!where_.is_cuda()) return;
    contest.add("launch", [this](vigil::sampler& round) {
      measure_on_chip<Side>(round, OnChip<Side>::make_launcher(where_, matrix_));
    });
  }

  template <std::uint32_t Side, class Caller>
  void measure_on_chip(vigil::sampler& round, Caller caller) {
    OnChipProduct<Side> request{};
    for (std::size_t i = 0; round.more(); i = 1 - i) {
      std::ranges::copy(inputs_[i], request.x.items);
      check(round.time([&] { return caller.call(request); })->items, i);
    }
  }

  /// To a thousandth of a typical element.
  void check(std::span<const float> y, std::size_t input) const {
    const double tolerance = 1e-3 * std::sqrt(matrix_.columns) / 3;
    vigil::sampler::check(std::ranges::equal(y, expected_[input], [&](float got, double exact) {
      return std::abs(got - exact) < tolerance;
    }));
  }

  vigil::device where_;
  std::vector<float> values_;
  floats resident_, x_, y_, local_x_, partial_sums_;
  Matrix matrix_;
  std::array<std::vector<float>, 2> inputs_;
  std::array<std::vector<double>, 2> expected_;
};

}  // namespace

int main() try {
  const vigil::device where = sample::choose_device("Matrix times vector");
  using shapes = std::vector<std::array<std::uint32_t, 2>>;
  const shapes on_gpu{{256, 256},   {1024, 1024},   {2048, 2048},
                      {4096, 4096}, {600'000, 100}, {100, 1 << 22}};
  const shapes on_host{{256, 256}, {600, 100}, {4, 1 << 17}};
  for (const auto [rows, columns] : where.is_cuda() ? on_gpu : on_host) {
    Problem{where, rows, columns}.compare();
  }
} catch (const vigil::error& refusal) {
  return sample::report(refusal);
}
