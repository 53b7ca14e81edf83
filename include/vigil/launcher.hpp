#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vigil/detail/client.hpp>
#include <vigil/options.hpp>
#include <vigil/result.hpp>

namespace vigil {
namespace detail {

class launch_pad;

struct launch_outcome {
  status state;
  const cell* reply = nullptr;  ///< If the kernel has ended.
};

launch_outcome launch_and_wait(launch_pad& pad, std::uint32_t kind, const void* request,
                               optional_timeout timeout);

}  // namespace detail

/// Runs each request as an ordinary kernel, made by `make_launcher`: for profilers and debuggers,
/// and to see what a resident kernel saves. For one thread at a time.
template <class... Requests>
class launcher {
  static_assert((detail::check_request<Requests>() && ...));

 public:
  explicit launcher(std::shared_ptr<detail::launch_pad> pad) : pad_(std::move(pad)) {}

  /// Launches and synchronises. Answers `full` if an earlier call has timed out and its kernel does
  /// not end in time. Throws `vigil::error` on a CUDA error.
  template <class Request>
  result<typename Request::response> call(const Request& request, optional_timeout timeout = {}) {
    result<typename Request::response> out;
    if constexpr (detail::check_served<Request, Requests...>()) {
      if (pad_) {
        const auto [state, reply] = detail::launch_and_wait(
            *pad_, detail::kind_of<Request, Requests...>, std::addressof(request), timeout);
        std::uint32_t unpacked = 0;
        if (state == status::ok) {
          detail::client::read_reply(reply, detail::wire_tag::first_stamp, unpacked, out);
        } else {
          detail::client::refuse(state, out);
        }
      }
    }
    return out;
  }

 private:
  std::shared_ptr<detail::launch_pad> pad_;
};

}  // namespace vigil
