#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vigil/detail/client.hpp>
#include <vigil/result.hpp>

namespace vigil {
namespace detail {

class launch_pad;

/// Runs one request to its end, and returns its reply.
const cell* launch_and_wait(launch_pad& pad, std::uint32_t kind, const void* request);

}  // namespace detail

/// Runs each request as an ordinary kernel, made by `make_launcher`: for profilers and debuggers,
/// and to see what a resident kernel saves. For one thread at a time.
template <class... Requests>
class launcher {
  static_assert((detail::check_request<Requests>() && ...));

 public:
  explicit launcher(std::shared_ptr<detail::launch_pad> pad) : pad_(std::move(pad)) {}

  /// Launches and synchronises, without a deadline. Throws `vigil::error` on a CUDA error.
  template <class Request>
  result<typename Request::response> call(const Request& request) {
    result<typename Request::response> out;
    if constexpr (detail::check_served<Request, Requests...>()) {
      if (pad_) {
        const detail::cell* reply = detail::launch_and_wait(
            *pad_, detail::kind_of<Request, Requests...>, std::addressof(request));
        std::uint32_t unpacked = 0;
        detail::client::read_reply(reply, detail::wire_tag::first_stamp, unpacked, out);
      }
    }
    return out;
  }

 private:
  std::shared_ptr<detail::launch_pad> pad_;
};

}  // namespace vigil
