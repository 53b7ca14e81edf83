#pragma once

#include <vigil/detail/handler/message_scratch.hpp>
#include <vigil/detail/handler/team_context.hpp>

namespace vigil::detail::gpu {

/// A block's vector as the words of an `all_gather`, in which each block's share begins a word.
template <class T, std::uint32_t Size>
class vector_shares {
 public:
  /// The vector has room for this many whole words.
  static constexpr std::uint32_t vector_words = (Size * sizeof(T) + 3) / 4;

  __device__ __forceinline__ vector_shares(const team_context& me, T* items)
      : items_(items), share_items_(share_size(Size, me.blocks)), block_(me.block_index) {}

  [[nodiscard]] __device__ __forceinline__ std::uint32_t share_words() const {
    return (share_items_ * sizeof(T) + 3) / 4;
  }
  [[nodiscard]] __device__ __forceinline__ std::uint32_t first_own_word() const {
    return block_ * share_words();
  }
  /// Whether each share ends in half a word. If not, the words are laid out as the vector is.
  [[nodiscard]] __device__ __forceinline__ bool is_padded() const {
    return sizeof(T) == 2 && share_items_ % 2 != 0;
  }

  /// A word of this block's share.
  [[nodiscard]] __device__ __forceinline__ std::uint32_t own_word(std::uint32_t i) const {
    if (!is_padded())
      return first_own_word() + i < vector_words ? words()[first_own_word() + i] : 0;
    const half_word* pair = halves() + block_ * share_items_ + 2 * i;
    return pair[0] | (i + 1 < share_words() ? std::uint32_t{pair[1]} << 16 : 0);
  }

  /// Takes word `i` of the whole exchange, unless it is this block's own or lies beyond the vector.
  __device__ __forceinline__ void put(std::uint32_t i, std::uint32_t payload) const {
    if (i - first_own_word() < share_words()) return;
    if (!is_padded()) {
      if (i < vector_words) words()[i] = payload;
      return;
    }
    const std::uint32_t item = i / share_words() * share_items_ + i % share_words() * 2;
    if (item >= Size) return;
    halves()[item] = static_cast<std::uint16_t>(payload);
    if ((i + 1) % share_words() != 0) halves()[item + 1] = payload >> 16;
  }

 private:
  using half_word __attribute__((may_alias)) = std::uint16_t;

  [[nodiscard]] __device__ word* words() const { return reinterpret_cast<word*>(items_); }
  [[nodiscard]] __device__ half_word* halves() const {
    return reinterpret_cast<half_word*>(items_);
  }

  T* items_;
  std::uint32_t share_items_;
  std::uint32_t block_;
};

}  // namespace vigil::detail::gpu
