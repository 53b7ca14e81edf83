#pragma once

#include <vigil/detail/gpu/team/exchange.cuh>
#include <vigil/detail/gpu/team/vector_shares.cuh>
#include <vigil/detail/handler/batch_layout.hpp>

namespace vigil::detail::gpu {

/// The three ways in which the blocks of a grid get each other's shares of `Size` items of each
/// vector. A vector has room for whole words. Each way begins with a sync of the block.
template <class T, std::uint32_t Size>
class gathering {
 public:
  __device__ __forceinline__ gathering(const team_context& me, strided<T> vectors)
      : me_(me), vectors_(vectors) {}

  [[nodiscard]] __device__ __forceinline__ bool fits_inbox() const {
    return me_.in_cluster && total() <= cluster_inbox::capacity &&
           vectors_.count <= (cluster_inbox::capacity - total()) / inbox_pitch() + 1;
  }

  [[nodiscard]] __device__ __forceinline__ bool can_multicast() const {
    return has_multicast && me_.in_cluster && Size % me_.blocks == 0 &&
           Size / me_.blocks * sizeof(T) % 16 == 0;
  }
  /// A cluster's network carries only about 36 bytes a cycle, and so loses from 2 KiB on.
  [[nodiscard]] __device__ __forceinline__ bool is_small() const {
    return vectors_.count <= 512 / total() && fits_inbox();
  }

  /// Each block writes into the others' inboxes. Returns true if it has called `use`, with the
  /// vectors there, and has synced the block.
  template <class Work, class Use>
  __device__ __forceinline__ bool through_inbox(Work meanwhile, Use use) const {
    const cluster_exchange all{me_};
    const std::uint32_t first = shares(0).first_own_word();
    __syncthreads();
    for_each_vector([&](std::uint32_t vector) {
      share_in_block(me_.block_threads, total(), [&](std::uint32_t i) {
        all.send(i / each(), vector * inbox_pitch() + first + i % each(),
                 shares(vector).own_word(i % each()));
      });
    });
    if (threadIdx.x + 1 == me_.block_threads) all.expect(vectors_.count * total());
    meanwhile();
    const strided<const std::uint32_t> rows{all.receive(), vectors_.count, inbox_pitch()};
    if (shares(0).is_padded()) {
      for_each_vector([&](std::uint32_t vector) {
        share_in_block(me_.block_threads, total(),
                       [&](std::uint32_t i) { shares(vector).put(i, rows[vector][i]); });
      });
      return false;
    }
    // The first words are read before `use`, which then need not wait for them.
    const std::uint32_t early = rows[0][min(threadIdx.x, used - 1)];
    use(strided<const T>{reinterpret_cast<const T*>(rows.items), rows.count,
                         rows.pitch * 4 / std::uint32_t{sizeof(T)}});
    share_in_block(me_.block_threads, used, [&](std::uint32_t i) {
      shares(0).put(i, i < me_.block_threads ? early : rows[0][i]);
    });
    for_later_vectors([&](std::uint32_t vector) {
      share_in_block(me_.block_threads, used,
                     [&](std::uint32_t i) { shares(vector).put(i, rows[vector][i]); });
    });
    __syncthreads();
    return true;
  }

  /// Each block writes its shares to L2, from where the copy engine writes them straight into every
  /// block's vectors. A first exchange says that all have stopped reading those.
  template <class Work>
  __device__ __forceinline__ void by_multicast(Work meanwhile) const {
    const cluster_exchange ready{me_};
    const cluster_exchange arrived{me_};
    const std::uint32_t chunks = each() / 4;
    const std::uint32_t warps = me_.block_threads / warp_size;
    // The copy engine takes only what is known to be the same in all lanes.
    const std::uint32_t warp = of_first_lane(warp_index());
    const std::uint32_t first = me_.block_index * chunks;
    auto* staged = reinterpret_cast<uint4*>(static_cast<grid_scratch*>(me_.shared)->staged);
    const auto own = [&](std::uint32_t vector) {
      return reinterpret_cast<uint4*>(vectors_[vector]) + first;
    };
    const auto in_l2 = [&](std::uint32_t vector) {
      return staged + (vector * me_.blocks * chunks + first);
    };
    __syncthreads();
    if (threadIdx.x < me_.blocks) ready.send(threadIdx.x, me_.block_index, 0);
    if (threadIdx.x + 1 == me_.block_threads) {
      ready.expect(me_.blocks);
      arrived.expect(vectors_.count * total());
    }
    // Each warp sends every `warps`th vector.
    const std::uint32_t mine = (vectors_.count + warps - 1 - warp) / warps;
#pragma unroll 1
    for (std::uint32_t i = lane(); i < mine * chunks; i += warp_size) {
      const std::uint32_t vector = i / chunks * warps + warp;
      in_l2(vector)[i % chunks] = own(vector)[i % chunks];
    }
    mbarrier::fence_for_multicast();  // Those writes, to the copy engine's reads below.
    static_cast<void>(ready.receive());
    __syncwarp();
#pragma unroll 1
    for (std::uint32_t vector = warp; vector < vectors_.count; vector += warps)
      arrived.multicast(own(vector), in_l2(vector), chunks * 16);
    meanwhile();
    static_cast<void>(arrived.receive());
  }

  /// As tagged words, of which each thread has up to `InFlight` reads on their way.
  template <std::uint32_t InFlight, class Work>
  __device__ __forceinline__ void through_l2(Work meanwhile) const {
    const std::uint32_t most = max_exchange_words / total();
    std::uint32_t base = 0;
    do {
      const std::uint32_t count = min(vectors_.count - base, most);
      if (base != 0) __syncthreads();  // Every thread must see that the last one was counted.
      const l2_exchange all{me_};
      share_in_block(me_.block_threads, count * each(), [&](std::uint32_t i) {
        const std::uint32_t vector = vectors_.count == 1 ? 0 : i / each();
        const std::uint32_t word = i - vector * each();
        all.send(vector * total() + shares(0).first_own_word() + word,
                 shares(base + vector).own_word(word));
      });
      const std::uint32_t sent_at = arch::short_cycles();
      if (base == 0) meanwhile();
      l2_exchange::let_words_land(sent_at);

      const std::uint32_t words = count * total();
      for (std::uint32_t round = 0; round < words; round += InFlight * me_.block_threads) {
        const auto index_of = [&](std::uint32_t k) {
          return round + threadIdx.x + k * me_.block_threads;
        };
        all.receive<InFlight>(index_of, words, [&](std::uint32_t k, std::uint32_t payload) {
          const std::uint32_t vector =
              vectors_.count == 1 ? 0 : min(index_of(k) / total(), count - 1);
          shares(base + vector).put(index_of(k) - vector * total(), payload);
        });
      }
    } while (vectors_.count != 1 && (base += most) < vectors_.count);
  }

  static constexpr std::uint32_t used = vector_shares<T, Size>::vector_words;

 private:
  [[nodiscard]] __device__ __forceinline__ vector_shares<T, Size> shares(
      std::uint32_t vector) const {
    return {me_, vectors_[vector]};
  }
  /// The words of a block's share, and of all shares.
  [[nodiscard]] __device__ std::uint32_t each() const { return shares(0).share_words(); }
  [[nodiscard]] __device__ std::uint32_t total() const { return me_.blocks * each(); }
  [[nodiscard]] __device__ std::uint32_t inbox_pitch() const {
    return conflict_free_pitch(round_up(total() * 4, 16)) / 4;
  }

  template <class Work>
  __device__ __forceinline__ void for_each_vector(Work work) const {
    work(0);
    for_later_vectors(work);
  }
  /// The second needs no branch, so that a lone vector has none to take.
  template <class Work>
  __device__ __forceinline__ void for_later_vectors(Work work) const {
    if (vectors_.count > 1) work(1);
#pragma unroll 1
    for (std::uint32_t vector = 2; vector < vectors_.count; ++vector) work(vector);
  }

  const team_context& me_;
  strided<T> vectors_;
};

/// `use` gets the whole vectors, wherever they are first, before the block's last sync.
template <std::uint32_t Size, bool Several, class T, class Work, class Use>
__device__ __forceinline__ void all_gather(const team_context& me, strided<T> vectors,
                                           Work meanwhile, Use use) {
  using ways = gathering<T, Size>;
  const ways all{me, vectors};
  const bool can_multicast = Several && all.can_multicast();
  if (can_multicast && !all.is_small()) {
    if constexpr (Several) {
      if (is_shared(vectors.items)) {
        all.by_multicast(meanwhile);
      } else {
        meanwhile();
        all.template through_l2<1>(no_work{});
        __syncthreads();
      }
    }
  } else {
    if (!can_multicast && !all.fits_inbox()) {
      all.template through_l2<Several ? 8 : least((ways::used + 255) / 256, 4)>(meanwhile);
    } else if (all.through_inbox(meanwhile, use)) {
      return;
    }
    __syncthreads();
    if (std::is_same_v<Use, no_work>) return;
  }
  use(vectors.read_only());
  __syncthreads();
}

}  // namespace vigil::detail::gpu
