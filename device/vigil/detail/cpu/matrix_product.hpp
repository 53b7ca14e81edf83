#pragma once

#include <vigil/detail/handler/matrix_layout.hpp>
#include <vigil/detail/handler/team_context.hpp>

namespace vigil::detail::cpu {

/// A block's product of its rows and one vector at a time. The block has one thread.
template <class Layout, bool Several>
class matrix_product {
 public:
  using item = typename Layout::item;
  static constexpr std::uint32_t capacity = 1;

  matrix_product(const item* items, std::uint32_t /*threads*/) : items_(items) {}

  void prefetch() const {}

  void multiply(strided<const item> x) {
    for (float& sum : sums_) sum = 0;
    for (std::uint32_t column = 0; column < Layout::used_columns; ++column) {
      const auto value = static_cast<float>(x.items[column]);
      for (std::uint32_t row = 0; row < Layout::rows; ++row) {
        sums_[row] += static_cast<float>(items_[Layout::index(row, column)]) * value;
      }
    }
  }

  [[nodiscard]] float total(std::uint32_t /*vector*/, std::uint32_t row) const {
    return sums_[row];
  }

 private:
  const item* items_;
  float sums_[Layout::rows] = {};
};

}  // namespace vigil::detail::cpu
