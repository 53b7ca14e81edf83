#pragma once

#include <vigil/pack_forest.hpp>

namespace vigil::detail {

/// Throws unless a `forest` can have that shape.
void check_forest_shape(const forest_shape& shape);

/// Throws if a tree is damaged or does not fit the shape. Returns, for each node that a tree
/// reaches, the most splits on a path from it to a leaf.
std::vector<std::uint32_t> checked_heights(const tree_ensemble& ensemble,
                                           const forest_shape& shape);

}  // namespace vigil::detail
