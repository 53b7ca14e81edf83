#include "cpu.hpp"

#include <cstring>
#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace trees {
namespace {

#ifdef __AVX512F__
constexpr unsigned lanes = 16;
#elif defined(__AVX2__)
constexpr unsigned lanes = 8;
#else
constexpr unsigned lanes = 4;
#endif
using Floats = float __attribute__((vector_size(4 * lanes)));
using Ints = std::int32_t __attribute__((vector_size(4 * lanes)));

template <class Vector>
Vector read(const void* first) {
  Vector items;
  std::memcpy(&items, first, sizeof items);
  return items;
}

/// Reads the items that lie `Pitch * index` bytes after `first`.
template <class Vector, int Pitch>
Vector gather(const void* first, Ints index) {
#ifdef __AVX512F__
  return std::bit_cast<Vector>(
      _mm512_mask_i32gather_ps(Floats{}, 0xffff, std::bit_cast<__m512i>(index), first, Pitch));
#elif defined(__AVX2__)
  return std::bit_cast<Vector>(
      _mm256_i32gather_ps(static_cast<const float*>(first), std::bit_cast<__m256i>(index), Pitch));
#else
  Ints items;
  for (unsigned i = 0; i < lanes; ++i)
    items[i] = read<std::int32_t>(static_cast<const char*>(first) + Pitch * index[i]);
  return std::bit_cast<Vector>(items);
#endif
}

Floats values_of(const Row& row, Ints feature) {
#ifdef __AVX512F__
  // The row fits six registers, and permuting them is faster than a gather.
  static_assert(features == 96);
  const auto from = [&](unsigned first) -> Floats {
    return _mm512_permutex2var_ps(read<Floats>(&row.values[first]), std::bit_cast<__m512i>(feature),
                                  read<Floats>(&row.values[first + lanes]));
  };
  const Floats low = feature < 32 ? from(0) : from(32);
  return feature < 64 ? low : from(64);
#else
  return gather<Floats, 4>(row.values.begin(), feature);
#endif
}

}  // namespace

CpuForest::CpuForest(const vigil::tree_ensemble& ensemble, unsigned depth)
    : depth_(depth),
      tops_(ensemble.trees.size() / trees_at_once),
      splits_(ensemble.trees.size() << depth),
      leaves_(splits_.size()) {
  const std::size_t leaves = std::size_t{1} << depth;
  for (std::size_t tree = 0; tree < ensemble.trees.size(); ++tree) {
    const vigil::tree_node* root = &ensemble.nodes[ensemble.trees[tree].root];
    for (std::size_t i = 0; i < leaves; ++i)
      leaves_[tree * leaves + i] = root[leaves - 1 + i].value;
    for (std::size_t i = 1; i < leaves; ++i) {
      const Node split{root[i - 1].value, static_cast<std::int32_t>(root[i - 1].feature)};
      splits_[tree * leaves + i] = split;
      if (i >= 1 << top_levels) continue;
      tops_[tree / trees_at_once].values[i][tree % trees_at_once] = split.value;
      tops_[tree / trees_at_once].features[i][tree % trees_at_once] = split.feature;
    }
  }
}

// Several vectors take each step together, so that their reads overlap.
float CpuForest::score_group(std::size_t group, const Row& row) const {
  constexpr unsigned vectors = trees_at_once / lanes;
  const auto child = [&](Ints node, Floats threshold, Ints feature) {
    return 2 * node - (values_of(row, feature) > threshold);  // A true comparison is -1.
  };
  const TopNodes& top = tops_[group];
  Ints nodes[vectors];
  for (unsigned k = 0; k < vectors; ++k) {
    nodes[k] = Ints{} + 1;
#pragma GCC unroll top_levels
    for (unsigned level = 0; level < top_levels; ++level) {
      Floats threshold{};
      Ints feature{};
      for (int i = 1 << level; i < 2 << level; ++i) {
        threshold = nodes[k] == i ? read<Floats>(&top.values[i][k * lanes]) : threshold;
        feature = nodes[k] == i ? read<Ints>(&top.features[i][k * lanes]) : feature;
      }
      nodes[k] = child(nodes[k], threshold, feature);
    }
  }

  Ints starts{};
  for (unsigned i = 0; i < lanes; ++i) starts[i] = static_cast<std::int32_t>(i << depth_);
  const auto first_of = [&](unsigned k) { return (group * trees_at_once + k * lanes) << depth_; };
  for (unsigned level = top_levels; level < depth_; ++level) {
    for (unsigned k = 0; k < vectors; ++k) {
      const Node& first = splits_[first_of(k)];
      nodes[k] = child(nodes[k], gather<Floats, sizeof(Node)>(&first.value, starts + nodes[k]),
                       gather<Ints, sizeof(Node)>(&first.feature, starts + nodes[k]));
    }
  }
  Floats sums{};
  for (unsigned k = 0; k < vectors; ++k)
    sums += gather<Floats, 4>(&leaves_[first_of(k)], starts + nodes[k] - (1 << depth_));
  float sum = 0;
  for (unsigned i = 0; i < lanes; ++i) sum += sums[i];
  return sum;
}

float CpuForest::score(const Row& row, unsigned threads) const {
  float sum = 0;
  if (threads == 1) {
    // Even a parallel region of one thread would take a good part of the time.
    for (std::size_t group = 0; group < tops_.size(); ++group) sum += score_group(group, row);
    return sum;
  }
#pragma omp parallel for num_threads(threads) schedule(static) reduction(+ : sum)
  for (std::size_t group = 0; group < tops_.size(); ++group) sum += score_group(group, row);
  return sum;
}

}  // namespace trees
