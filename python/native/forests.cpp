#include <nanobind/ndarray.h>
#include <nanobind/stl/tuple.h>

#include <memory>
#include <vigil/detail/protocol/packed_forest.hpp>
#include <vigil/pack_forest.hpp>

#include "forest/validation.hpp"
#include "module.hpp"
#include "without_gil.hpp"

namespace vigil::python {
namespace {

template <class T>
using column = const nb::ndarray<const T, nb::ndim<1>, nb::c_contig, nb::device::cpu>&;
using shape_tuple = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t, std::uint32_t, bool>;
using word_array = nb::ndarray<nb::numpy, std::uint32_t, nb::ndim<1>>;

forest_shape shape_of(const shape_tuple& given, std::uint32_t chip_bytes = 0) {
  const auto [features, outputs, blocks, trees_per_output, has_categories] = given;
  return {features, outputs, blocks, trees_per_output, has_categories, chip_bytes};
}

word_array array_of(std::vector<std::uint32_t> words) {
  using vector = std::vector<std::uint32_t>;
  auto kept = std::make_unique<vector>(std::move(words));
  const nb::capsule owner{kept.get(), [](void* old) noexcept { delete static_cast<vector*>(old); }};
  vector& owned = *kept.release();
  return {owned.data(), {owned.size()}, owner};
}

/// A negative `category_count` marks a node without categories.
word_array pack_columns(column<std::int32_t> left, column<std::int32_t> right,
                        column<std::uint32_t> feature, column<float> value,
                        column<bool> missing_goes_left, column<std::int32_t> first_category,
                        column<std::int32_t> category_count, column<std::uint32_t> categories,
                        column<std::int32_t> roots, column<std::uint32_t> outputs,
                        const shape_tuple& shape) {
  for (const std::size_t size :
       {right.size(), feature.size(), value.size(), missing_goes_left.size(), first_category.size(),
        category_count.size()}) {
    if (size != left.size()) throw nb::value_error("vigil: the nodes' arrays differ in length");
  }
  if (roots.size() != outputs.size())
    throw nb::value_error("vigil: the trees' arrays differ in length");

  tree_ensemble ensemble;
  ensemble.nodes.resize(left.size());
  for (std::size_t i = 0; i < left.size(); ++i) {
    ensemble.nodes[i] = {left(i), right(i), feature(i), value(i), missing_goes_left(i)};
    if (category_count(i) < 0) continue;
    ensemble.nodes[i].categories = {static_cast<std::uint32_t>(first_category(i)),
                                    static_cast<std::uint32_t>(category_count(i))};
  }
  for (std::size_t i = 0; i < roots.size(); ++i) ensemble.trees.push_back({roots(i), outputs(i)});
  ensemble.categories.assign(categories.data(), categories.data() + categories.size());
  return array_of([&] {
    const without_gil unlocked;
    return pack_forest(ensemble, shape_of(shape));
  }());
}

}  // namespace

void bind_forests(nb::module_& module) {
  module.def("pack_forest", &pack_columns);
  module.def("forest_bytes", [](const shape_tuple& shape, std::uint32_t chip_bytes) {
    detail::check_forest_shape(shape_of(shape));
    return detail::packed_forest::layout{shape_of(shape, chip_bytes)}.resident_bytes();
  });
}

}  // namespace vigil::python
