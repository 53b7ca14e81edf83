#pragma once

#include <utility>
#include <vigil/detail/arch/arch.hpp>
#include <vigil/detail/server/lease.hpp>

namespace vigil::detail::cpu {

struct one_thread {
  static std::uint32_t rank() { return 0; }
  static std::uint32_t size() { return 1; }
  static void sync() {}
};

/// The host back end's accesses, under the names that the GPU's have.
struct arch {
  static cell load_cell(const cell* source) { return detail::arch::load_cell(source); }
  static void store_cell_if(bool wanted, cell* target, cell value) {
    if (wanted) detail::arch::store_cell(target, value);
  }
  static std::uint64_t load_word(const std::uint64_t* word) {
    return detail::arch::load_word(word);
  }
  static void store_word(std::uint64_t* word, std::uint64_t value) {
    detail::arch::store_word(word, value);
  }

  // One thread has a server's work list to itself.
  static std::uint32_t load_shared(const std::uint32_t& word) { return word; }
  static void store_shared(std::uint32_t& word, std::uint32_t value) { word = value; }
  static void or_shared(std::uint32_t& word, std::uint32_t bits) { word |= bits; }
  static void and_shared(std::uint32_t& word, std::uint32_t bits) { word &= bits; }
  static std::uint32_t fetch_or_shared(std::uint32_t& word, std::uint32_t bits) {
    return std::exchange(word, word | bits);
  }
  static std::uint32_t fetch_add_shared(std::uint32_t& word, std::uint32_t more) {
    return std::exchange(word, word + more);
  }
  static std::uint32_t increment_shared(std::uint32_t& word, std::uint32_t largest) {
    return std::exchange(word, word == largest ? 0 : word + 1);
  }
  static bool exchange_shared(std::uint32_t& word, std::uint32_t expected, std::uint32_t value) {
    return std::exchange(word, word == expected ? value : word) == expected;
  }
  static void acquire_from_block() {}
  static void release_to_block() {}

  static void acquire_from_host(const cell* slot) { detail::arch::acquire_system(slot); }
  static void release_to_host(const cell* slot) { detail::arch::release_system(slot); }
  // One thread runs all of a server's leases.
  static void acquire_from_device() {}
  static void release_to_device() {}

  /// Only the GPU's compiler must be kept from knowing a rank's range.
  static std::uint32_t without_known_range(std::uint32_t value) { return value; }

  /// One thread does here what a warp does on a GPU.
  static bool true_on_all_lanes(bool mine) { return mine; }

  static std::uint64_t nanoseconds() { return detail::arch::nanoseconds(); }
  /// There is no SM clock to count.
  static instant now() { return {nanoseconds(), 0}; }
};

}  // namespace vigil::detail::cpu
