#include <array>
#include <bit>
#include <cstring>
#include <vigil/pack_forest.hpp>

#include "forest/category_sets.hpp"
#include "forest/validation.hpp"

namespace vigil {
namespace detail {
namespace {

/// Makes the units of one block after another, breadth first.
class unit_packer {
 public:
  unit_packer(const tree_ensemble& ensemble, const forest_shape& shape, category_sets& sets)
      : ensemble_(&ensemble),
        sets_(&sets),
        layout_(shape),
        heights_(checked_heights(ensemble, shape)),
        unit_of_(ensemble.nodes.size(), unseen) {}

  /// An empty place among the roots is `no_child`.
  void append_block(std::span<const std::int32_t> roots, std::vector<std::uint32_t>& words) {
    units_.clear();
    for (std::uint32_t i = 0; i < roots.size(); ++i) {
      // A tree of odd height has half as many units if its single level is the first, not the last.
      const bool is_single = roots[i] != no_child && heights_[roots[i]] % 2 == 1;
      units_.push_back({roots[i], i % bank_groups, is_single});
    }
    for (std::size_t first = 0; first < units_.size();) first = add_level_below(first);
    for (const unit& each : units_) append_unit(each, words);
    for (const unit& each : units_) {
      if (each.node != no_child) unit_of_[each.node] = unseen;
    }
  }

 private:
  /// Shared memory serves 16 bytes to each of eight neighbouring threads at once, if their indices
  /// differ modulo this.
  static constexpr std::uint32_t bank_groups = 8;
  static constexpr std::uint32_t unseen = ~0U;
  static constexpr std::uint32_t queued = unseen - 1;

  struct unit {
    std::int32_t node;
    std::uint32_t bank_group;  ///< That of its root, where it would cause no bank conflict.
    bool is_single = false;    ///< Whether it has only its first split.
  };

  [[nodiscard]] const tree_node& node_at(std::int32_t index) const {
    return ensemble_->nodes[index];
  }
  [[nodiscard]] bool is_split(std::int32_t index) const {
    return index != no_child && node_at(index).left != no_child;
  }
  /// A leaf acts as a split whose two sides are that leaf.
  [[nodiscard]] std::array<std::int32_t, 2> sides_of(std::int32_t index) const {
    if (!is_split(index)) return {index, index};
    return {node_at(index).left, node_at(index).right};
  }

  [[nodiscard]] std::array<std::int32_t, 4> exits_of(const unit& from) const {
    const auto [left, right] = sides_of(from.node);
    if (from.is_single) return {left, left, right, right};
    return {sides_of(left)[0], sides_of(left)[1], sides_of(right)[0], sides_of(right)[1]};
  }

  /// Adds the units to which those from `first` on lead, and returns where the new ones begin.
  std::size_t add_level_below(std::size_t first) {
    const std::size_t end = units_.size();
    std::array<std::vector<std::int32_t>, bank_groups> waiting;
    std::size_t count = 0;
    for (std::size_t i = first; i < end; ++i) {
      for (const std::int32_t next : exits_of(units_[i])) {
        if (!is_split(next) || unit_of_[next] != unseen) continue;
        unit_of_[next] = queued;
        waiting[units_[i].bank_group].push_back(next);
        ++count;
      }
    }
    if (end + count > packed_forest::most_links)
      fail("the trees are too large for so few blocks; raise the blocks of the forest's shape");
    for (; count > 0; --count) {
      std::uint32_t group = units_.size() % bank_groups;
      while (waiting[group].empty()) group = (group + 1) % bank_groups;
      unit_of_[waiting[group].back()] = static_cast<std::uint32_t>(units_.size());
      units_.push_back({waiting[group].back(), group});
      waiting[group].pop_back();
    }
    return end;
  }

  std::uint32_t threshold_of(const tree_node& split) {
    if (!split.categories) return std::bit_cast<std::uint32_t>(split.value);
    return sets_->add(
        std::span{ensemble_->categories}.subspan(split.categories->first, split.categories->count));
  }

  [[nodiscard]] std::uint32_t score_or_link(std::int32_t index) const {
    if (is_split(index)) return packed_forest::first_link + unit_of_[index];
    return index == no_child ? 0 : std::bit_cast<std::uint32_t>(node_at(index).value);
  }

  void append_unit(const unit& from, std::vector<std::uint32_t>& words) {
    const auto [left, right] = sides_of(from.node);
    const std::array splits{from.node, left, right};
    std::array<std::uint32_t, 12> packed{};
    for (std::uint32_t i = 0; i < (from.is_single ? 1 : splits.size()); ++i) {
      if (!is_split(splits[i])) continue;
      const tree_node& split = node_at(splits[i]);
      packed[i] = threshold_of(split);
      packed[8 + i] = 2 * split.feature + (split.missing_goes_left ? 1 : 0);
      if (layout_.unit_groups == 2) packed[3] |= packed[8 + i] << i * packed_forest::selector_bits;
    }
    std::ranges::transform(exits_of(from), packed.begin() + 4,
                           [&](std::int32_t next) { return score_or_link(next); });
    words.insert(words.end(), packed.begin(), packed.begin() + 4 * layout_.unit_groups);
  }

  const tree_ensemble* ensemble_;
  category_sets* sets_;
  packed_forest::layout layout_;
  std::vector<std::uint32_t> heights_;
  /// For each node, its unit in the current block. So a block has a shared node only once.
  std::vector<std::uint32_t> unit_of_;
  std::vector<unit> units_;
};

/// Deals each output's trees to the blocks in turn, so that early and late trees are spread evenly.
std::vector<std::vector<std::int32_t>> roots_of_blocks(const tree_ensemble& ensemble,
                                                       const forest_shape& shape) {
  const packed_forest::layout layout{shape};
  std::vector roots(shape.blocks, std::vector(layout.roots, no_child));
  std::vector<std::uint32_t> dealt(shape.outputs);
  for (const auto [root, output] : ensemble.trees) {
    const std::uint32_t turn = dealt[output]++;
    roots[turn % shape.blocks][output * layout.own_trees + turn / shape.blocks] = root;
  }
  return roots;
}

}  // namespace
}  // namespace detail

std::vector<std::uint32_t> pack_forest(const tree_ensemble& ensemble, const forest_shape& shape) {
  namespace packed = detail::packed_forest;
  detail::check_forest_shape(shape);
  const std::size_t first_set = packed::header_words + shape.blocks + 1;
  detail::category_sets sets{first_set};
  detail::unit_packer packer{ensemble, shape, sets};

  std::vector<std::uint32_t> units;
  std::vector<std::size_t> starts{0};
  std::size_t most_words = 0;
  for (const std::vector<std::int32_t>& roots : detail::roots_of_blocks(ensemble, shape)) {
    packer.append_block(roots, units);
    if (units.size() > 1U << 28) detail::fail("the packed forest would take over 1 GiB");
    most_words = std::max(most_words, units.size() - starts.back());
    starts.push_back(units.size());
  }

  // L2 is read in sectors of 32 bytes, and a unit should lie in one.
  const std::size_t first_unit = detail::round_up(first_set + sets.words().size(), 8);
  const packed::header header{packed::format,
                              shape.features,
                              shape.outputs,
                              shape.blocks,
                              shape.trees_per_output,
                              shape.has_categories ? 1U : 0U,
                              static_cast<std::uint32_t>(first_unit + units.size()),
                              static_cast<std::uint32_t>(4 * most_words)};
  std::vector<std::uint32_t> words(header.words);
  std::memcpy(words.data(), &header, sizeof header);
  for (std::size_t i = 0; i < starts.size(); ++i)
    words[packed::header_words + i] = static_cast<std::uint32_t>(first_unit + starts[i]);
  std::ranges::copy(sets.words(), words.data() + first_set);
  std::ranges::copy(units, words.data() + first_unit);
  return words;
}

std::uint32_t chip_bytes_for(std::span<const std::uint32_t> packed) {
  detail::packed_forest::header header{};
  if (packed.size_bytes() >= sizeof header) std::memcpy(&header, packed.data(), sizeof header);
  if (header.format != detail::packed_forest::format)
    detail::fail("chip_bytes_for takes the words that pack_forest returns");
  return header.most_block_bytes;
}

}  // namespace vigil
