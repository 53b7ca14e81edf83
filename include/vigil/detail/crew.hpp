#pragma once

#include <array>
#include <atomic>
#include <barrier>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace vigil::detail {

/// The largest value that a team can reduce or sum.
inline constexpr std::size_t max_collective_bytes = 32;

/// The threads of a team on the host back end. The thread that calls `run` has rank 0.
class crew {
 public:
  static constexpr std::uint32_t size = 4;
  using job = std::function<void(std::uint32_t rank)>;

  crew() = default;
  crew(const crew&) = delete;
  crew& operator=(const crew&) = delete;
  ~crew();

  /// Runs the job on every rank. If any throws, so does this, and the crew is of no further use.
  void run(const job& work);
  void sync();

  /// Where each rank leaves its part of a collective.
  std::array<std::array<std::byte, max_collective_bytes>, size> parts{};

 private:
  void assist(std::uint32_t rank);
  void give_up();

  std::barrier<> barrier_{size};
  const job* work_ = nullptr;
  std::atomic<bool> broken_{false};
  std::exception_ptr cause_;
  std::vector<std::thread> assistants_;
};

}  // namespace vigil::detail
