#include "caller.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <vector>
#include <vigil/detail/arch/halves.hpp>
#include <vigil/detail/client/pipeline.hpp>

#include "callable.hpp"
#include "lent_client.hpp"

namespace vigil::python {
namespace {

using detail::outcome;
using detail::request_at;
using detail::response_at;

template <class... Arguments>
nb::object ask(nb::handle owner, const char* method, const Arguments&... arguments) {
  PyObject* const all[] = {owner.ptr(), arguments.ptr()...};
  const nb::str name{method};
  PyObject* const answer = surviving_exit(
      [&] { return PyObject_VectorcallMethod(name.ptr(), all, std::size(all), nullptr); });
  if (answer == nullptr) throw nb::python_error{};
  return nb::steal(answer);
}

void check(nb::handle owner, outcome ending) {
  if (ending.state == status::ok) return;
  ask(owner, "_raise", nb::cast(to_string(ending.state)), nb::cast(ending.error_code));
}

}  // namespace

caller::caller(served_runtime& runtime, std::uint32_t kind, nb::object request, nb::object response,
               bool is_done)
    : runtime_(runtime),
      kind_(kind),
      request_(std::move(request)),
      response_(std::move(response)),
      is_done_(is_done) {
  const auto kinds = runtime.handle.kinds();
  if (kind >= kinds.size() || kinds[kind].request_bytes != request_.bytes ||
      kinds[kind].response_bytes != response_.bytes) {
    throw nb::value_error("vigil: the dtypes are not those of the image");
  }
  lists_fit_ = kinds[kind].lists_fit;
}

nb::object caller::call(nb::handle owner, nb::handle request, nb::handle out,
                        optional_timeout timeout, nb::handle viewed) const {
  nb::object converted;
  const void* bytes = request_.data_of(request);
  alignas(64) std::byte halves[detail::max_message_bytes];
  if (const void* const floats = bytes == nullptr ? request_.floats_of(request) : nullptr;
      floats != nullptr && detail::arch::round_to_halves(floats, request_.bytes / 2, halves)) {
    bytes = halves;
  }
  if (bytes == nullptr) bytes = checked_data(converted = ask(owner, "_convert", request), false);
  check_lists(bytes, 1);
  void* const target = out.is_none() ? nullptr : response_.data_of(out);
  const bool is_direct =
      target != nullptr && PyArray_CheckExact(out.ptr()) && PyArray_ISWRITEABLE(as_array(out));
  if (!is_direct && !out.is_none()) ask(owner, "_check_out", out, nb::tuple{});

  // A reply arrives in parts, and `out` gets all of it or nothing.
  alignas(64) std::byte reply[detail::max_message_bytes];
  std::memset(reply, 0, response_.bytes);
  check(owner, exchange(bytes, reply, timeout, viewed));
  if (is_direct) {
    std::memcpy(target, reply, response_.bytes);
    return nb::borrow(out);
  }
  if (is_done_) return nb::none();
  nb::object result = response_.make_array();
  std::memcpy(PyArray_DATA(as_array(result)), reply, response_.bytes);
  if (!out.is_none()) return ask(owner, "_copy_out", out, result);
  return nb::steal(PyArray_Return(as_array(result.release())));
}

outcome caller::exchange(const void* request, void* reply, optional_timeout timeout,
                         nb::handle viewed) const {
  outcome ending{status::timed_out};
  std::optional<unanswered_request> sent;
  const auto keep_views = [&] {
    if (!sent) return;
    sent->viewed = nb::borrow(viewed);
    runtime_.unanswered.push_back(std::move(*sent));
  };
  try {
    interruptible_wait wait{runtime_.handle.wait_for(timeout)};
    if (const lent_client end{runtime_, wait, ending.state}) {
      if (viewed.is_valid()) sent = {&*end, end->accepted() + 1, {}};
      ending = end->call(kind_, request_at(request, request_.bytes),
                         response_at(reply, response_.bytes), wait);
    }
  } catch (const nb::python_error&) {
    keep_views();
    throw;
  }
  if (ending.state == status::timed_out || ending.state == status::faulted) keep_views();
  return ending;
}

void caller::check_lists(const void* requests, std::size_t count) const {
  for (std::size_t i = 0; lists_fit_ != nullptr && i < count; ++i) {
    if (!lists_fit_(static_cast<const std::byte*>(requests) + i * request_.bytes))
      throw nb::value_error("vigil: a list's size is above its capacity; a size counts items");
  }
}

nb::object caller::call_all(nb::handle owner, nb::handle requests, optional_timeout timeout) const {
  const void* const bytes = checked_data(requests, true);
  const npy_intp count = PyArray_DIM(as_array(requests), 0);
  check_lists(bytes, count);
  nb::object results = response_.make_array(count);
  void* const replies = PyArray_DATA(as_array(results));
  std::memset(replies, 0, count * response_.bytes);
  outcome ending;
  std::optional<std::uint64_t> first_failure;
  std::vector<std::uint64_t> without_response;
  {
    interruptible_wait wait{runtime_.handle.wait_for(timeout)};
    auto complete = [&](std::uint64_t index, auto& take) {
      wait.count_turn();
      outcome out;
      if (!take(response_at(replies, response_.bytes, index), out)) return false;
      if (out.state == status::ok) return true;
      without_response.push_back(index);
      if (out.state == status::failed && !first_failure) {
        first_failure = index;
        ending.error_code = out.error_code;
      }
      return true;
    };
    if (const lent_client end{runtime_, wait, ending.state};
        end && !wait.until([&] { return end->settle(); })) {
      ending.state = end->count_timeout();
    } else if (end) {
      detail::pipeline line{*end, kind_, timeout.value_or(end->default_timeout())};
      line.send(
          count, [&](std::size_t i) { return request_at(bytes, request_.bytes, i); }, complete);
      ending.state = line.finish(complete);
    }
  }
  if (ending.state == status::failed || ending.state == status::skipped) {
    ask(owner, "_raise_with_responses", results, nb::cast(without_response),
        nb::cast(ending.error_code), nb::cast(first_failure));
  }
  check(owner, ending);
  return results;
}

std::uint64_t caller::time_call(nb::handle owner, nb::handle request, nb::handle out) const {
  const void* const bytes = checked_data(request, false);
  void* const target = response_.data_of(out);
  if (target == nullptr) throw nb::type_error("vigil: that is not a response");
  const detail::open_client end = runtime_.handle.open_channel();
  const std::uint64_t began = detail::arch::nanoseconds();
  detail::waiter wait = end->wait_for(end->default_timeout());
  const outcome ending = end->call(kind_, request_at(bytes, request_.bytes),
                                   response_at(target, response_.bytes), wait);
  const std::uint64_t ended = detail::arch::nanoseconds();
  check(owner, ending);
  return ended - began;
}

const void* caller::checked_data(nb::handle object, bool batch) const {
  const void* const bytes = request_.data_of(object, batch);
  if (bytes == nullptr) throw nb::type_error("vigil: that is not a request");
  return bytes;
}

void bind_calls(nb::module_& module) {
  using namespace nb::literals;
  if (_import_array() < 0) throw nb::python_error{};
  module.attr("Callable") = make_callable_type();
  nb::class_<caller>(module, "Caller")
      .def(nb::init<served_runtime&, std::uint32_t, nb::object, nb::object, bool>(),
           nb::keep_alive<1, 2>())
      .def(
          "call",
          [](const caller& self, nb::handle owner, nb::handle request, nb::handle out,
             std::optional<double> timeout, nb::handle viewed) {
            return self.call(owner, request, out, timeout_of(timeout), viewed);
          },
          "owner"_a, "request"_a, "out"_a.none(), "timeout"_a.none(), "viewed"_a)
      .def(
          "call_all",
          [](const caller& self, nb::handle owner, nb::handle requests,
             std::optional<double> timeout) {
            return self.call_all(owner, requests, timeout_of(timeout));
          },
          "owner"_a, "requests"_a, "timeout"_a.none())
      .def("time_call", &caller::time_call);
}

}  // namespace vigil::python
