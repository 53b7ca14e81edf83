#pragma once

#include <vigil/detail/handler/matrix_layout.hpp>

namespace vigil::detail::cpu {

/// A block's product of its rows and a vector. The block has one thread.
template <class Layout>
class matrix_product {
 public:
  using item = typename Layout::item;

  matrix_product(const item* items, std::uint32_t /*threads*/) : items_(items) {}

  void prefetch() const {}

  void multiply(const item* x) {
    for (std::uint32_t column = 0; column < Layout::used_columns; ++column) {
      const auto value = static_cast<float>(x[column]);
      for (std::uint32_t row = 0; row < Layout::rows; ++row) {
        sums_[row] += static_cast<float>(items_[Layout::index(row, column)]) * value;
      }
    }
  }

  [[nodiscard]] float total(std::uint32_t row) const { return sums_[row]; }

 private:
  const item* items_;
  float sums_[Layout::rows] = {};
};

}  // namespace vigil::detail::cpu
