#pragma once

#include "message_layout.hpp"
#include "module.hpp"

namespace vigil::python {

/// Sends requests of one kind. `owner` is the `Request` in Python, which converts whatever does not
/// fit as it is, and raises the errors.
class caller {
 public:
  caller(served_runtime& runtime, std::uint32_t kind, nb::object request, nb::object response,
         bool is_done);

  /// The runtime keeps `viewed` for as long as the request may still be running afterwards.
  [[nodiscard]] nb::object call(nb::handle owner, nb::handle request, nb::handle out,
                                optional_timeout timeout, nb::handle viewed) const;
  [[nodiscard]] nb::object call_all(nb::handle owner, nb::handle requests,
                                    optional_timeout timeout) const;
  /// For the benchmark: the nanoseconds that a call on a channel takes in C++.
  [[nodiscard]] std::uint64_t time_call(nb::handle owner, nb::handle request, nb::handle out) const;

 private:
  void check_lists(const void* requests, std::size_t count) const;
  [[nodiscard]] const void* checked_data(nb::handle object, bool batch) const;
  [[nodiscard]] detail::outcome exchange(const void* request, void* reply, optional_timeout timeout,
                                         nb::handle viewed) const;

  served_runtime& runtime_;
  std::uint32_t kind_;
  message_layout request_;
  message_layout response_;
  bool (*lists_fit_)(const void* request);
  bool is_done_;  ///< Whether the response is `vigil::done`, for which a call returns None.
};

}  // namespace vigil::python
