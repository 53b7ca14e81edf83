#pragma once

#include <memory>

#include "buffer_pool.hpp"
#include "module.hpp"
#include "packing.hpp"

namespace vigil::python {

/// What a call or a `map` was given.
struct arguments {
  std::span<PyObject* const> inputs;
  nb::handle stream = Py_None;  ///< For `map`, it has a number for each request.
  nb::handle out = Py_None;
  optional_timeout timeout = std::nullopt;
};

/// Raises a `TypeError` whose text is that attribute of the owner.
[[noreturn]] void refuse(nb::handle owner, const char* usage);

/// Sends requests of one kind, which it packs from any number of inputs. `owner` is the `Calls` in
/// Python, which converts whatever does not fit as it is, and raises the errors.
class caller {
 public:
  caller(served_runtime& runtime, std::uint32_t kind, nb::handle inputs, nb::handle outputs,
         bool has_stream, nb::handle buffers);

  /// The runtime keeps `viewed` for as long as the request may still be running afterwards.
  [[nodiscard]] nb::object call(nb::handle owner, const arguments& given,
                                nb::handle viewed = {}) const;
  [[nodiscard]] nb::object map(nb::handle owner, const arguments& given) const;
  /// For the benchmark: the nanoseconds that a call on a channel takes in C++.
  [[nodiscard]] std::uint64_t time_call(nb::handle owner, nb::handle request, nb::handle out) const;

 private:
  struct batch;

  void check_usage(nb::handle owner, const arguments& given) const;
  void check_running(nb::handle owner, optional_timeout timeout) const;
  void check_lists(const void* requests, std::size_t count) const;
  [[nodiscard]] void* checked_out(nb::handle owner, nb::handle out,
                                  std::optional<npy_intp> count) const;
  [[nodiscard]] batch batch_of(nb::handle owner, const arguments& given) const;

  void pack(nb::handle owner, const arguments& given, std::byte* request, std::byte* buffer) const;
  void pack(const batch& all, std::size_t index, std::byte* request, std::byte* buffer) const;
  void attach_views(std::byte* request, std::byte* buffer) const;
  void release_outputs(std::byte* buffer) const;

  template <class Use>
  [[nodiscard]] detail::outcome with_client(optional_timeout timeout, nb::handle viewed,
                                            Use use) const;

  served_runtime& runtime_;
  std::uint32_t kind_;
  packing inputs_;
  packing outputs_;
  bool has_stream_;  ///< Whether the request begins with a `stream_id` that is none of the inputs.
  bool (*lists_fit_)(const void* request);
  std::unique_ptr<buffer_pool> buffers_;                ///< It is null unless a packing has a view.
  mutable const detail::client* any_client_ = nullptr;  ///< It tells whether the runtime runs.
};

}  // namespace vigil::python
