#pragma once

#include <atomic>
#include <memory>

#include "remote/message_socket.hpp"
#include "remote/reservations.hpp"
#include "remote/socket_file.hpp"

namespace vigil::detail {

/// Admits other processes to a runtime. One thread accepts connections, and each that has begun to
/// speak gets a thread of its own, which sleeps until its client leaves. None touches a request.
class listener final : public remote_service {
 public:
  listener(runtime_core& core, std::unique_ptr<socket_file> file);
  /// Waits for its threads.
  ~listener() override;

  /// Once the kernel serves. Until then, clients wait in the socket's backlog.
  void begin_accepting();

  void tell_end() override;
  [[nodiscard]] bool has_clients() const override { return !reservations_.is_empty(); }
  [[nodiscard]] bool has_threads() const override { return threads_ != 0; }
  void add_counts(vigil::stats& total) const override { reservations_.add_counts(total); }

 private:
  void start(const char* name, std::function<void()> work);
  void accept_connections();
  void begin_conversation(unique_fd connected);
  void converse(const message_socket& socket);
  void serve_client(const message_socket& socket, const reservation& own,
                    std::vector<unique_fd> files);
  [[nodiscard]] message welcome_for(const reservation& own, std::vector<unique_fd> files) const;
  [[nodiscard]] message status_report() const;

  runtime_core& core_;
  std::unique_ptr<socket_file> file_;
  reservations reservations_;
  unique_fd ended_;  ///< An event that is readable from `tell_end` on.
  std::atomic<unsigned> threads_{0};
};

}  // namespace vigil::detail
