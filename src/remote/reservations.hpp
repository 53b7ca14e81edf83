#pragma once

#include <sys/socket.h>

#include <atomic>
#include <list>
#include <mutex>
#include <vector>

#include "remote/messages.hpp"
#include "runtime/runtime_core.hpp"

namespace vigil::detail {

/// The rings and streams of one client in another process.
struct reservation {
  ucred process;
  std::vector<std::uint32_t> rings;
  stream_range streams;
  std::uint64_t served_before;  ///< On those rings, for earlier clients.
  client_counts counts{};
  bool is_being_wiped = false;
};

/// Says which client has which of a runtime's rings and streams, and wipes them for the next. Each
/// client has a thread that calls this. Nothing that a client can write is trusted.
class reservations {
 public:
  explicit reservations(runtime_core& core);

  /// Adds each ring's file to `files`, for the client. Throws if they cannot be had.
  [[nodiscard]] const reservation& reserve(client_needs needs, ucred process,
                                           std::vector<unique_fd>& files);
  /// Once the client has left. It returns when all is free again, or when the runtime has ended.
  void release(const reservation& own);
  void note_counts(const reservation& own, client_counts counts);

  [[nodiscard]] bool is_empty() const { return count_ == 0; }
  void add_counts(vigil::stats& total) const;
  [[nodiscard]] std::vector<client_summary> summaries() const;

 private:
  // These need the lock.
  [[nodiscard]] std::vector<std::uint32_t> free_rings() const;
  [[nodiscard]] stream_range free_streams(std::uint32_t wanted) const;
  [[nodiscard]] bool will_free_streams_below(std::uint32_t stream) const;
  [[nodiscard]] std::list<reservation>::iterator find(const reservation& own);

  [[nodiscard]] std::uint64_t served(const reservation& own) const;
  [[nodiscard]] std::uint64_t waiting(const reservation& own) const;
  [[nodiscard]] bool has_left(const reservation& own) const;
  [[nodiscard]] bool await_unmapping(const reservation& own) const;
  [[nodiscard]] bool wipe(const reservation& own);
  void give_streams(const reservation& own, stream_range streams);

  runtime_core& core_;
  const ring_table& rings_;
  mutable std::mutex mutex_;
  std::list<reservation> all_;
  std::atomic<std::size_t> count_{0};  ///< For the keeper, which takes no lock.
  vigil::stats departed_;
};

}  // namespace vigil::detail
