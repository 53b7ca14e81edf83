#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <vigil/pack_forest.hpp>

#include "forest/category_sets.hpp"
#include "forest/validation.hpp"

namespace vigil {
namespace detail {
namespace {

/// Makes the units of one block after another, breadth first.
class unit_packer {
 public:
  unit_packer(const tree_ensemble& ensemble, const forest_shape& shape)
      : ensemble_(&ensemble),
        unit_words_(4 * packed_forest::layout{shape}.unit_groups),
        heights_(checked_heights(ensemble, shape)),
        unit_of_(ensemble.nodes.size(), unseen) {}

  /// An empty place among the roots is `no_child`. The words last until the next call.
  std::span<const std::uint32_t> pack_block(std::span<const std::int32_t> roots) {
    words_.clear();
    set_of_.clear();
    std::vector<unit> level;
    for (std::uint32_t i = 0; i < roots.size(); ++i) {
      // A tree of odd height has half as many units if its single level is the first, not the last.
      const bool is_single = roots[i] != no_child && heights_[roots[i]] % 2 == 1;
      level.push_back({roots[i], i % bank_groups, is_single});
    }
    std::vector<std::int32_t> placed;
    while (!level.empty()) {
      level = append_level(level);
      for (const unit& each : level) placed.push_back(each.node);
    }
    for (const std::int32_t node : placed) unit_of_[node] = unseen;
    return words_;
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

  /// Appends these units and their sets, and returns the units that must come next.
  std::vector<unit> append_level(const std::vector<unit>& level) {
    const std::size_t first = words_.size();
    words_.resize(first + level.size() * unit_words_);
    for (std::size_t i = 0; i < level.size(); ++i) write_splits(level[i], first + i * unit_words_);
    words_.resize(round_up(words_.size(), unit_words_));
    std::vector<unit> below = place_level_below(level);
    for (std::size_t i = 0; i < level.size(); ++i) {
      std::ranges::transform(exits_of(level[i]), &words_[first + i * unit_words_ + 4],
                             [&](std::int32_t next) { return score_or_link(next); });
    }
    return below;
  }

  /// Gives an index to each new unit to which the level leads.
  std::vector<unit> place_level_below(const std::vector<unit>& level) {
    std::array<std::vector<std::int32_t>, bank_groups> waiting;
    const std::size_t first = words_.size() / unit_words_;
    std::size_t end = first;
    for (const unit& each : level) {
      for (const std::int32_t next : exits_of(each)) {
        if (!is_split(next) || unit_of_[next] != unseen) continue;
        unit_of_[next] = queued;
        waiting[each.bank_group].push_back(next);
        ++end;
      }
    }
    if (end > packed_forest::most_links)
      fail("the trees are too large for so few blocks; raise the blocks of the forest's shape");
    std::vector<unit> below;
    for (std::size_t index = first; index < end; ++index) {
      std::uint32_t group = index % bank_groups;
      while (waiting[group].empty()) group = (group + 1) % bank_groups;
      unit_of_[waiting[group].back()] = static_cast<std::uint32_t>(index);
      below.push_back({waiting[group].back(), group});
      waiting[group].pop_back();
    }
    return below;
  }

  std::uint32_t threshold_of(const tree_node& split) {
    if (!split.categories) return std::bit_cast<std::uint32_t>(split.value);
    const auto [first, count] = *split.categories;
    const auto [link, is_new] = set_of_.try_emplace({first, count});
    if (is_new)
      link->second = append_set(std::span{ensemble_->categories}.subspan(first, count), words_);
    return link->second;
  }

  [[nodiscard]] std::uint32_t score_or_link(std::int32_t index) const {
    if (is_split(index)) return packed_forest::first_link + unit_of_[index];
    return index == no_child ? 0 : std::bit_cast<std::uint32_t>(node_at(index).value);
  }

  /// Writes all but the exits of the unit that begins at that word.
  void write_splits(const unit& from, std::size_t start) {
    const auto [left, right] = sides_of(from.node);
    const std::array splits{from.node, left, right};
    for (std::uint32_t i = 0; i < (from.is_single ? 1 : splits.size()); ++i) {
      if (!is_split(splits[i])) continue;
      const tree_node& split = node_at(splits[i]);
      const std::uint32_t threshold = threshold_of(split);  // It may move the words.
      const std::uint32_t selector = 2 * split.feature + (split.missing_goes_left ? 1 : 0);
      words_[start + i] = threshold;
      if (unit_words_ == 8) {
        words_[start + 3] |= selector << i * packed_forest::selector_bits;
      } else {
        words_[start + 8 + i] = selector;
      }
    }
  }

  const tree_ensemble* ensemble_;
  std::size_t unit_words_;
  std::vector<std::uint32_t> heights_;
  // These are of the current block, which so has a shared node or range of categories only once.
  std::vector<std::uint32_t> unit_of_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> set_of_;
  std::vector<std::uint32_t> words_;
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
  detail::unit_packer packer{ensemble, shape};

  // L2 is read in sectors of 32 bytes, and a unit should lie in one.
  std::vector<std::uint32_t> words(detail::round_up(packed::header_words + shape.blocks + 1, 8));
  std::size_t next_start = packed::header_words;
  std::size_t most_words = 0;
  for (const std::vector<std::int32_t>& roots : detail::roots_of_blocks(ensemble, shape)) {
    words[next_start++] = static_cast<std::uint32_t>(words.size());
    const std::span block = packer.pack_block(roots);
    words.insert(words.end(), block.begin(), block.end());
    if (words.size() > 1U << 28) detail::fail("the packed forest would take over 1 GiB");
    most_words = std::max(most_words, block.size());
  }
  words[next_start] = static_cast<std::uint32_t>(words.size());

  const packed::header header{packed::format,         shape.features,
                              shape.outputs,          shape.blocks,
                              shape.trees_per_output, shape.has_categories ? 1U : 0U,
                              words[next_start],      static_cast<std::uint32_t>(4 * most_words)};
  std::memcpy(words.data(), &header, sizeof header);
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
