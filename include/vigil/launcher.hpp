#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vigil/detail/typed_client.hpp>
#include <vigil/options.hpp>
#include <vigil/result.hpp>

namespace vigil {
namespace detail {

class launcher_core;

VIGIL_DETAIL_API outcome launch_and_wait(launcher_core& core, std::uint32_t kind,
                                         const void* request, std::span<std::byte> response,
                                         optional_timeout timeout);

}  // namespace detail

/// Runs each request as an ordinary kernel, made by `make_launcher`: for profilers and debuggers,
/// and to see what a resident kernel saves. For one thread at a time.
template <class... Requests>
class launcher {
  static_assert((detail::check_request<Requests>() && ...));

 public:
  explicit launcher(std::shared_ptr<detail::launcher_core> core) : core_(std::move(core)) {}

  /// Launches and synchronises. Answers `full` if an earlier call has timed out and its kernel does
  /// not end in time. Throws `vigil::error` on a CUDA error.
  template <class Request>
  result<typename Request::response> call(const Request& request, optional_timeout timeout = {}) {
    result<typename Request::response> out;
    if constexpr (detail::check_served<Request, Requests...>()) {
      if (core_) {
        detail::typed::outcome_of(out) = detail::launch_and_wait(
            *core_, detail::kind_of<Request, Requests...>, std::addressof(request),
            detail::typed::room_in(out).room, timeout);
      }
    }
    return out;
  }

 private:
  std::shared_ptr<detail::launcher_core> core_;
};

}  // namespace vigil
