#pragma once

#include <vigil/combine.hpp>
#include <vigil/dense_vectors.hpp>
#include <vigil/detail/server/chunked.hpp>
#ifdef __CUDACC__
#include <vigil/detail/gpu/team/all_gather.cuh>
#include <vigil/detail/gpu/team/all_reduce.cuh>
#endif
#ifndef __CUDACC_RTC__
#include <vigil/detail/cpu/arch.hpp>
#include <vigil/detail/cpu/collectives.hpp>
#endif

namespace vigil {
namespace detail {
template <class, std::uint32_t, std::uint32_t, std::uint32_t, std::uint32_t, bool>
class basic_matrix;

#ifdef __CUDA_ARCH__
using team_arch = gpu::arch;
#else
using team_arch = cpu::arch;
#endif

VIGIL_DETAIL_INLINE void note_failure(std::uint64_t* failure, int error_code) {
  team_arch::store_word(failure, failure_flag | static_cast<std::uint32_t>(error_code));
}

template <scope Scope>
VIGIL_DETAIL_INLINE const team_context& context_of(const team<Scope>& members) {
  return members.me_;
}

template <class T, std::size_t Size>
VIGIL_DETAIL_INLINE strided<T> items_of(vector_span<T, Size> vectors) {
  return {vectors[0].items, vectors.size(), vectors.pitch() / std::uint32_t{sizeof(T)}};
}
}  // namespace detail

/// The indices from `first` up to, but not including, `last`.
struct index_range {
  std::uint32_t first;
  std::uint32_t last;
};

/// The threads that run one request together. `sync`, `reduce`, `exclusive_sum` and
/// `stop_requested` are collective: every thread must call them, and each also syncs the team.
template <detail::scope Scope>
class team {
  using scope = detail::scope;
  using arch = detail::team_arch;
#ifdef __CUDA_ARCH__
  using collectives = detail::gpu::collectives<Scope>;
#else
  using collectives = detail::cpu::collectives<Scope>;
#endif
  static constexpr bool alone = Scope == scope::solo;

 public:
  VIGIL_DETAIL_INLINE explicit team(detail::team_context me) : me_(me) {}

  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t rank() const {
    if constexpr (alone)
      return 0;
    else
      return arch::without_known_range(collectives::rank(me_));
  }

  /// It differs between the back ends: loop in steps of it.
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t size() const {
    if constexpr (alone)
      return 1;
    else
      return collectives::size(me_);
  }

  /// Waits for the whole team, and makes its earlier writes visible to all of it.
  VIGIL_DETAIL_INLINE void sync() const {
    if constexpr (!alone) collectives::sync(me_);
  }

  /// Gives every thread the same combination of all their values, in an order that depends only on
  /// the team's size. `combine` is associative and commutative.
  template <class T, class Combine = sum>
  [[nodiscard]] VIGIL_DETAIL_INLINE T reduce(T value, [[maybe_unused]] Combine combine = {}) const {
    check_collective<T>();
    if constexpr (alone)
      return value;
    else
      return collectives::reduce(me_, value, combine);
  }

  /// The sum of the values of all lower ranks.
  template <class T>
  [[nodiscard]] VIGIL_DETAIL_INLINE T exclusive_sum([[maybe_unused]] T value) const {
    check_collective<T>();
    if constexpr (alone)
      return T{};
    else
      return collectives::exclusive_sum(me_, value);
  }

  /// Copies `from(i)` to `to(i)` for the indices below `count`, with many reads in flight. Both
  /// return references to one type that is aligned as a `dense_vector` is. It does not sync.
  template <class To, class From>
  VIGIL_DETAIL_INLINE void copy_each(std::uint32_t count, To to, From from) const {
    using detail::chunk;
    using T = std::remove_reference_t<decltype(to(count))>;
    static_assert(std::is_same_v<const T&, const std::remove_reference_t<decltype(from(count))>&> &&
                      std::is_trivially_copyable_v<T> && alignof(T) >= alignof(chunk),
                  "vigil: copy_each takes references to one type, aligned to 16 bytes or more");
    constexpr std::uint32_t each = sizeof(T) / sizeof(chunk);
    detail::copy_chunks(
        count * each, rank(), size(),
        [&](std::uint32_t i) { return reinterpret_cast<chunk*>(&to(i / each)) + i % each; },
        [&](std::uint32_t i) {
          return reinterpret_cast<const chunk*>(&from(i / each)) + i % each;
        });
  }

  /// Answers this request with `status::failed` once the handler returns. Any thread may call it;
  /// if several do, one of their codes is reported. In a batch it fails every request.
  VIGIL_DETAIL_INLINE void fail(int error_code) const {
    detail::note_failure(me_.failure, error_code);
  }

  /// Whether the runtime is stopping. It reads the host's memory at most every 100 µs.
  [[nodiscard]] VIGIL_DETAIL_INLINE bool stop_requested() const {
    if (rank() == 0) {
      const std::uint64_t now = arch::nanoseconds();
      if (now - read_at_ns_ >= 100'000) {
        read_at_ns_ = now;
        stopping_ = arch::load_word(me_.control) >= detail::control_finish;
      }
    }
    return reduce(stopping_ ? 1 : 0) != 0;
  }

  /// This thread's warp: `size()` neighbouring ranks.
  [[nodiscard]] VIGIL_DETAIL_INLINE team<scope::warp> warp() const
    requires(Scope >= scope::warp)
  {
    return team<scope::warp>{me_};
  }

  /// This thread's block: `size()` neighbouring ranks.
  [[nodiscard]] VIGIL_DETAIL_INLINE team<scope::block> block() const
    requires(Scope >= scope::block)
  {
    return team<scope::block>{me_};
  }

  /// The number of blocks in the grid.
  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t blocks() const
    requires(Scope == scope::grid)
  {
    return collectives::blocks(me_);
  }

  [[nodiscard]] VIGIL_DETAIL_INLINE std::uint32_t block_index() const
    requires(Scope == scope::grid)
  {
    return collectives::block_index(me_);
  }

  /// This block's part of the indices below `count`, which is at most 2³¹. The parts are equal if
  /// `blocks()` divides `count`. Otherwise the last blocks have fewer indices, or none.
  [[nodiscard]] VIGIL_DETAIL_INLINE index_range share(std::uint32_t count) const
    requires(Scope == scope::grid)
  {
    const std::uint32_t each = detail::share_size(count, blocks());
    const std::uint32_t first = detail::least(block_index() * each, count);
    return {first, first + detail::least(each, count - first)};
  }

  /// Each block has written its `share` of a vector of its own, and gets the other blocks' shares.
  /// It syncs each block, but makes no other write visible between blocks. Every thread runs
  /// `meanwhile` while the shares are on their way.
  template <class T, std::size_t Size, class Work = detail::no_work>
  VIGIL_DETAIL_INLINE void all_gather(dense_vector<T, Size>& own, Work meanwhile = {}) const
    requires(Scope == scope::grid)
  {
    gather<Size, false>(detail::strided<T>{own.items}, meanwhile, detail::no_work{});
  }

  /// The same for each of one or more vectors. They lie at the same place in every block.
  template <class T, std::size_t Size, class Work = detail::no_work>
  VIGIL_DETAIL_INLINE void all_gather(vector_span<T, Size> own, Work meanwhile = {}) const
    requires(Scope == scope::grid)
  {
    gather<Size, true>(detail::items_of(own), meanwhile, detail::no_work{});
  }

  /// Like `reduce`, and faster, because it makes no other write visible between blocks.
  template <class T, class Combine = sum>
  [[nodiscard]] VIGIL_DETAIL_INLINE T all_reduce(T value, Combine combine = {}) const
    requires(Scope == scope::grid)
  {
    check_collective<T>();
#ifdef __CUDA_ARCH__
    return detail::gpu::all_reduce(me_, value, combine);
#else
    return reduce(value, combine);
#endif
  }

  /// For each of `vectors` vectors of `count` items, it combines `item(vector, index)`, asking each
  /// block for its `share(count)`. Then it calls `take(vector, total)` in one thread of every
  /// block, and syncs the block. The order of combining depends on neither `vectors` nor `vector`.
  template <class Item, class Take, class Combine = sum>
  VIGIL_DETAIL_INLINE void all_reduce_each(std::uint32_t vectors, std::uint32_t count, Item item,
                                           Take take, Combine combine = {}) const
    requires(Scope == scope::grid)
  {
    using T = std::decay_t<decltype(item(vectors, count))>;
    check_collective<T>();
    const index_range own = share(count);
    const std::uint32_t each = detail::share_size(count, blocks());
    if (each == 0) return block().sync();
#ifdef __CUDA_ARCH__
    detail::gpu::all_reduce_each<T>(
#else
    collectives::template all_reduce_each<T>(
#endif
        me_, vectors, own.last - own.first, (count + each - 1) / each,
        [&](std::uint32_t vector, std::uint32_t i) -> T { return item(vector, own.first + i); },
        take, combine);
  }

 private:
  template <class, std::uint32_t, std::uint32_t, std::uint32_t, std::uint32_t, bool>
  friend class detail::basic_matrix;
  template <scope Any>
  friend VIGIL_HOST_DEVICE const detail::team_context& detail::context_of(const team<Any>&);

  /// `Several` says whether there may be more than one vector.
  template <std::size_t Size, bool Several, class T, class Work, class Use>
  VIGIL_DETAIL_INLINE void gather(detail::strided<T> own, Work meanwhile, Use use) const {
    static_assert(std::is_trivially_copyable_v<T> && (sizeof(T) == 2 || sizeof(T) == 4) &&
                      Size * sizeof(T) <= detail::max_gather_bytes,
                  "vigil: all_gather takes up to 32 KiB of items that have 2 or 4 bytes");
#ifdef __CUDA_ARCH__
    detail::gpu::all_gather<Size, Several>(me_, own, meanwhile, use);
#else
    meanwhile();
    collectives::all_gather(me_, own, Size);
    use(own.read_only());
#endif
  }

  template <class T>
  static VIGIL_DETAIL_INLINE void check_collective() {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= detail::max_collective_bytes,
                  "vigil: a team combines trivially copyable values of up to 32 bytes");
  }

  detail::team_context me_;
  mutable std::uint64_t read_at_ns_ = 0;
  mutable bool stopping_ = false;
};

using solo = team<detail::scope::solo>;
using warp = team<detail::scope::warp>;
using block = team<detail::scope::block>;
using grid = team<detail::scope::grid>;

}  // namespace vigil
