#include "remote/listener.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <deque>
#include <thread>

#include "os/thread.hpp"

namespace vigil::detail {
namespace {

using namespace std::chrono_literals;

/// For a client to finish a message that it has begun, or to read one.
constexpr auto message_timeout = 1s;
constexpr std::size_t most_bytes_from_client = 256;
/// Beyond this, the oldest connection that has sent nothing is refused.
constexpr std::size_t most_silent = 64;
constexpr unsigned most_threads = 512;

void refuse(const message_socket& socket, std::string_view reason) {
  socket.send({message_kind::refusal, std::string{reason}}, steady_clock::now());
}

}  // namespace

listener::listener(runtime_core& core, std::unique_ptr<socket_file> file)
    : core_(core),
      file_(std::move(file)),
      reservations_(core),
      ended_(unique_fd::from([] { return eventfd(0, EFD_CLOEXEC); })) {
  if (!ended_) fail("cannot listen: {}", system_reason());
  if (core.settings().listen.dtypes.size() > max_dtypes_bytes)
    fail("options::listen.dtypes has more than {} bytes", max_dtypes_bytes);
}

listener::~listener() {
  tell_end();
  poll_until(deadline::max(), [this] { return threads_ == 0; });
}

void listener::begin_accepting() {
  start("vigil-listen", [this] { accept_connections(); });
}

void listener::tell_end() {
  file_->remove();
  eventfd_write(ended_.get(), 1);
}

void listener::start(const char* name, std::function<void()> work) {
  ++threads_;
  auto counted = [this, work = std::move(work)]() mutable {
    std::exchange(work, {})();
    --threads_;
  };
  try {
    pthread_detach(start_thread(name, std::move(counted), core_.settings().cores));
  } catch (const error&) {
    --threads_;
    throw;
  }
}

void listener::accept_connections() {
  for (std::deque<unique_fd> silent;;) {
    std::vector<pollfd> watched{{ended_.get(), POLLIN, 0}, {file_->socket().get(), POLLIN, 0}};
    for (const unique_fd& each : silent) watched.push_back({each.get(), POLLIN, 0});
    poll(watched.data(), watched.size(), -1);
    if (watched[0].revents != 0) break;
    for (std::size_t i = 0; i < silent.size(); ++i) {
      if (watched[2 + i].revents != 0) begin_conversation(std::move(silent[i]));
    }
    std::erase_if(silent, [](const unique_fd& each) { return !each; });
    if (watched[1].revents == 0) continue;

    unique_fd accepted = unique_fd::from(
        [&] { return accept4(watched[1].fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); });
    // Without a free descriptor the socket stays readable.
    if (!accepted) std::this_thread::sleep_for(10ms);
    if (silent.size() >= (accepted ? most_silent : 1)) {
      refuse(message_socket{std::move(silent.front())},
             "it has sent nothing, while others connect");
      silent.pop_front();
    }
    if (accepted) silent.push_back(std::move(accepted));
  }
  // Those in the backlog would otherwise wait until the runtime is destroyed.
  while (unique_fd::from(
      [&] { return accept4(file_->socket().get(), nullptr, nullptr, SOCK_CLOEXEC); })) {
  }
}

void listener::begin_conversation(unique_fd connected) {
  const auto socket = std::make_shared<const message_socket>(std::move(connected));
  try {
    if (threads_ >= most_threads) fail("the server has too many connections; try again later");
    start("vigil-client", [this, socket] { converse(*socket); });
  } catch (const error& thrown) {
    refuse(*socket, reason_of(thrown));
  }
}

void listener::converse(const message_socket& socket) {
  const reservation* own = nullptr;
  try {
    std::optional<message> first =
        socket.receive(most_bytes_from_client, deadline_after(message_timeout));
    if (!first) return;
    if (first->kind == message_kind::ask_for_status) {
      socket.send(status_report(), deadline_after(message_timeout));
    } else if (first->kind == message_kind::ask_for_channels) {
      std::vector<unique_fd> files;
      own = &reservations_.reserve(first->take<client_needs>(), socket.peer(), files);
      if (core_.admission() == status::ok) serve_client(socket, *own, std::move(files));
    } else {
      fail("its first message is of an unknown kind");
    }
  } catch (const std::exception& thrown) {
    refuse(socket, reason_of(thrown));
  }
  socket.shut_down();
  if (own != nullptr) reservations_.release(*own);
}

void listener::serve_client(const message_socket& socket, const reservation& own,
                            std::vector<unique_fd> files) {
  if (!socket.send(welcome_for(own, std::move(files)), deadline_after(message_timeout))) return;
  while (core_.current_phase() < phase::stopped) {
    if (!socket.await_input(deadline::max(), ended_)) continue;
    std::optional<message> next =
        socket.receive(most_bytes_from_client, deadline_after(message_timeout));
    if (!next) return;
    if (next->kind == message_kind::counts) {
      reservations_.note_counts(own, next->take<client_counts>());
    } else if (next->kind == message_kind::ask_for_stats) {
      if (!socket.send(message{message_kind::stats}.add(core_.stats()),
                       deadline_after(message_timeout)))
        return;
    } else {
      fail("it has sent a message of an unknown kind");
    }
  }
  const bool has_faulted = core_.admission() == status::faulted;
  socket.send({has_faulted ? message_kind::faulted : message_kind::stopped, core_.fault()},
              steady_clock::now());
}

message listener::welcome_for(const reservation& own, std::vector<unique_fd> files) const {
  const ring_table& rings = core_.memory().params().rings;
  message welcome{message_kind::welcome};
  welcome.files = std::move(files);
  welcome.add(offer{rings.layout.shape, rings.layout.slot_mask + 1, rings.layout.bytes,
                    own.streams.count, static_cast<std::uint32_t>(core_.kinds().size()),
                    core_.handler().has_one_server(), core_.is_on_gpu()});
  for (const std::uint32_t index : own.rings) {
    const ring wire = rings[index];
    welcome.add(ring_offer{rings.first_sequence + arch::load_word(wire.served),
                           arch::load_word(wire.copy_offset())});
  }
  for (const request_kind& kind : core_.kinds()) welcome.add(kind_offer::of(kind));
  welcome.body += core_.settings().listen.dtypes;
  return welcome;
}

message listener::status_report() const {
  const listen_options& settings = core_.settings().listen;
  message report{message_kind::status};
  report.add(server_summary{settings.channels.value_or(0), settings.streams,
                            static_cast<std::uint32_t>(core_.kinds().size())});
  report.add(core_.stats());
  for (const request_kind& kind : core_.kinds()) report.add(kind_offer::of(kind));
  for (const client_summary& each : reservations_.summaries()) report.add(each);
  return report;
}

}  // namespace vigil::detail
