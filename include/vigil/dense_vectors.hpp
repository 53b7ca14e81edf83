#pragma once

#include <vigil/dense_vector.hpp>

namespace vigil {
namespace detail {

/// The distance between items that a tensor core reads side by side. One that is 32 more than a
/// multiple of 128 bytes puts four neighbours into different banks of shared memory.
VIGIL_DETAIL_INLINE constexpr std::size_t conflict_free_pitch(std::size_t bytes) {
  return bytes <= 32 ? bytes : round_up(bytes - 32, 128) + 32;
}

}  // namespace detail

/// Refers to several `dense_vector<T, Size>` at equal distances. `T` may be const.
template <class T, std::size_t Size>
class vector_span {
  template <class Type>
  using like_item = std::conditional_t<std::is_const_v<T>, const Type, Type>;

 public:
  using value_type = like_item<dense_vector<std::remove_const_t<T>, Size>>;

  /// `pitch` is the distance in bytes.
  VIGIL_HOST_DEVICE vector_span(value_type* first, std::uint32_t count,
                                std::uint32_t pitch = sizeof(value_type))
      : first_(first), count_(count), pitch_(pitch) {}

  template <std::size_t Count>
  VIGIL_HOST_DEVICE vector_span(value_type (&vectors)[Count]) : vector_span(vectors, Count) {}

  template <class Other>
    requires std::is_same_v<const Other, T>
  VIGIL_HOST_DEVICE vector_span(const vector_span<Other, Size>& other)
      : vector_span(&other[0], other.size(), other.pitch()) {}

  [[nodiscard]] VIGIL_HOST_DEVICE std::uint32_t size() const { return count_; }
  [[nodiscard]] VIGIL_HOST_DEVICE std::uint32_t pitch() const { return pitch_; }
  VIGIL_HOST_DEVICE value_type& operator[](std::uint32_t index) const {
    return *reinterpret_cast<value_type*>(reinterpret_cast<like_item<char>*>(first_) +
                                          std::size_t{index * pitch_});
  }

  /// `Count` items of each vector, from item `First` on.
  template <std::size_t First, std::size_t Count>
  [[nodiscard]] VIGIL_HOST_DEVICE vector_span<T, Count> part() const {
    static_assert(First + Count <= Size && First * sizeof(T) % 16 == 0 &&
                      (Count * sizeof(T) % 16 == 0 || First + Count == Size),
                  "vigil: a part lies within its vector, and is cut at multiples of 16 bytes");
    using shorter = typename vector_span<T, Count>::value_type;
    return {reinterpret_cast<shorter*>(first_->items + First), count_, pitch_};
  }

 private:
  value_type* first_;
  std::uint32_t count_;
  std::uint32_t pitch_;
};

/// Room for `Capacity` vectors, spaced so that a GPU multiplies several at full speed.
template <class T, std::size_t Size, std::size_t Capacity>
class dense_vectors {
 public:
  VIGIL_HOST_DEVICE dense_vector<T, Size>& operator[](std::uint32_t index) {
    return first(Capacity)[index];
  }
  VIGIL_HOST_DEVICE const dense_vector<T, Size>& operator[](std::uint32_t index) const {
    return first(Capacity)[index];
  }

  /// `count` is at most the capacity.
  [[nodiscard]] VIGIL_HOST_DEVICE vector_span<T, Size> first(std::uint32_t count) {
    return {reinterpret_cast<dense_vector<T, Size>*>(items_), count, pitch};
  }
  [[nodiscard]] VIGIL_HOST_DEVICE vector_span<const T, Size> first(std::uint32_t count) const {
    return {reinterpret_cast<const dense_vector<T, Size>*>(items_), count, pitch};
  }

 private:
  static constexpr std::uint32_t pitch = detail::conflict_free_pitch(sizeof(dense_vector<T, Size>));

  alignas(16) T items_[(Capacity * pitch + sizeof(T) - 1) / sizeof(T)];
};

}  // namespace vigil
