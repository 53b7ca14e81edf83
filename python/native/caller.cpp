#include "caller.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>
#include <vector>
#include <vigil/detail/client/pipeline.hpp>

#include "callable.hpp"
#include "lent_client.hpp"
#include "stream_numbers.hpp"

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

/// Whether a pipeline that ended so has an answer, a failure or a skip for each of its requests.
bool is_complete(status ending) {
  return ending == status::ok || ending == status::failed || ending == status::skipped;
}

const std::byte* checked_data(const port& wanted, nb::handle object, bool batch = false) {
  const void* const bytes = wanted.data_of(object, batch);
  if (bytes == nullptr) throw nb::type_error("vigil: that is not a request");
  return static_cast<const std::byte*>(bytes);
}

/// Makes the results once the request is on its way, so that they add nothing to the round trip.
struct wait_making_results {
  template <class Condition>
  [[nodiscard]] bool until(Condition met) {
    if (!results.is_valid() && wait.has_gil()) results = outputs.make_results();
    return wait.until(met);
  }

  interruptible_wait& wait;
  const packing& outputs;
  nb::object& results;
};

}  // namespace

/// The requests of a `map`, after everything that can refuse them.
struct caller::batch {
  struct input {
    nb::object array;
    const std::byte* data;
  };

  std::size_t count = 0;
  std::vector<input> inputs;
  std::vector<std::uint32_t> streams;
};

void refuse(nb::handle owner, const char* usage) {
  throw nb::type_error(nb::str{owner.attr(usage)}.c_str());
}

caller::caller(served_runtime& runtime, std::uint32_t kind, nb::handle inputs, nb::handle outputs,
               bool has_stream, nb::handle buffers)
    : runtime_(runtime), kind_(kind), inputs_(inputs), outputs_(outputs), has_stream_(has_stream) {
  const auto kinds = runtime.handle.kinds();
  if (kind >= kinds.size() || kinds[kind].request_bytes != inputs_.message_bytes ||
      kinds[kind].response_bytes != outputs_.message_bytes) {
    throw nb::value_error("vigil: the dtypes are not those of the image");
  }
  lists_fit_ = kinds[kind].lists_fit;
  if (inputs_.view_bytes != 0 || outputs_.view_bytes != 0)
    buffers_ = std::make_unique<buffer_pool>(runtime, buffers);
}

/// Returns `use(client, wait)`. If that leaves requests running, the runtime keeps `viewed`.
template <class Use>
outcome caller::with_client(optional_timeout timeout, nb::handle viewed, Use use) const {
  outcome ending{status::timed_out};
  std::optional<unanswered_request> last_sent;
  const auto keep_views = [&] {
    if (!last_sent) return;
    last_sent->viewed = nb::borrow(viewed);
    runtime_.unanswered.push_back(std::move(*last_sent));
  };
  try {
    interruptible_wait wait{runtime_.handle.wait_for(timeout)};
    if (const lent_client end{runtime_, wait, ending.state}) {
      // This runs before the client is given back, after which others may send on it.
      const auto note_sent = [&, before = end->accepted()](const detail::client* used) {
        if (used->accepted() != before) last_sent = {used, used->accepted(), {}};
      };
      const std::unique_ptr<const detail::client, decltype(note_sent)> at_exit{
          viewed.is_valid() ? &*end : nullptr, note_sent};
      ending = use(*end, wait);
    }
  } catch (...) {
    keep_views();
    throw;
  }
  if (ending.state == status::timed_out || ending.state == status::faulted) keep_views();
  return ending;
}

nb::object caller::call(nb::handle owner, const arguments& given, nb::handle viewed) const {
  check_usage(owner, given);
  nb::object buffer;
  std::byte* memory = nullptr;
  if (buffers_) {
    check_running(owner, given.timeout);
    viewed = buffer = buffers_->take();
    memory = buffer_pool::memory_of(buffer);
  }
  alignas(64) std::byte packed[detail::max_message_bytes + port::overrun];
  const void* request = inputs_.is_whole ? inputs_.ports[0].data_of(given.inputs[0]) : nullptr;
  if (request == nullptr) {
    pack(owner, given, packed, memory);
    request = packed;
  }
  check_lists(request, 1);
  void* const target = checked_out(owner, given.out, {});

  // A reply arrives in parts, and `out` gets all of it or nothing.
  alignas(64) std::byte reply[detail::max_message_bytes];
  std::memset(reply, 0, outputs_.message_bytes);
  nb::object results = target == nullptr ? nb::object{} : nb::borrow(given.out);
  check(owner, with_client(given.timeout, viewed, [&](detail::client& end, auto& wait) {
          wait_making_results busy{wait, outputs_, results};
          return end.call(kind_, request_at(request, inputs_.message_bytes),
                          response_at(reply, outputs_.message_bytes), busy);
        }));
  if (!results.is_valid()) results = outputs_.make_results();
  outputs_.unpack(outputs_.base(reply, memory), results);
  release_outputs(memory);
  if (target != nullptr) return results;
  if (outputs_.is_done) return nb::none();
  outputs_.cast_results(results);
  if (outputs_.ports.size() != 1) return results;
  if (!given.out.is_none()) return ask(owner, "_copy_out", given.out, results);
  return nb::steal(PyArray_Return(as_array(results.release())));
}

nb::object caller::map(nb::handle owner, const arguments& given) const {
  check_usage(owner, given);
  const batch all = batch_of(owner, given);
  const auto count = static_cast<npy_intp>(all.count);
  void* const target = checked_out(owner, given.out, count);
  nb::object results = outputs_.make_results(count);
  // A message that is one port is read from the caller's array, or written to it, in place.
  const std::byte* const requests = inputs_.is_whole ? all.inputs[0].data : nullptr;
  void* const replies = outputs_.is_whole ? PyArray_DATA(as_array(results)) : nullptr;
  if (requests != nullptr) check_lists(requests, all.count);
  if (replies != nullptr) std::memset(replies, 0, all.count * outputs_.message_bytes);

  nb::object buffers;
  std::vector<std::byte*> memories;
  if (buffers_) {
    check_running(owner, given.timeout);
    buffers = buffers_->take_for_map(all.count);
    for (const nb::handle buffer : buffers) memories.push_back(buffer_pool::memory_of(buffer));
  }
  const auto memory_of = [&](std::size_t index) {
    return memories.empty() ? nullptr : memories[index % memories.size()];
  };

  // Each request is packed as it is sent, and each reply unpacked as it arrives, so most of that
  // work is done while the handler runs.
  alignas(64) std::byte packed[detail::max_message_bytes];
  alignas(64) std::byte reply[detail::max_message_bytes];
  inputs_.zero_padding(packed);
  const auto nth_request = [&](std::size_t index) {
    if (requests != nullptr) return request_at(requests, inputs_.message_bytes, index);
    pack(all, index, packed, memory_of(index));
    return request_at(packed, inputs_.message_bytes);
  };
  std::optional<std::uint64_t> first_failure;
  std::vector<std::uint64_t> without_response;
  int first_code = 0;
  const auto send_all = [&](detail::client& end, interruptible_wait& wait) -> outcome {
    const auto complete = [&](std::uint64_t index, auto& take) {
      wait.count_turn();
      outcome out;
      if (!take(replies != nullptr ? response_at(replies, outputs_.message_bytes, index)
                                   : response_at(reply, outputs_.message_bytes),
                out)) {
        return false;
      }
      if (out.state == status::ok) [[likely]] {
        if (replies != nullptr) return true;
        outputs_.unpack(outputs_.base(reply, memory_of(index)), results, index);
        release_outputs(memory_of(index));
        return true;
      }
      outputs_.unpack(nullptr, results, index);
      without_response.push_back(index);
      if (out.state == status::failed && !first_failure) {
        first_failure = index;
        first_code = out.error_code;
      }
      return true;
    };
    if (!wait.until([&] { return end.settle(); })) return {end.count_timeout()};
    detail::pipeline line{end, kind_, given.timeout.value_or(end.default_timeout())};
    if (memories.empty()) line.send(all.count, nth_request, complete);
    // Requests with views are sent singly, so that each buffer is written before a release fence.
    for (std::size_t index = 0; !memories.empty() && index < all.count; ++index) {
      if (index % memories.size() == 0 && !is_complete(line.finish(complete))) break;
      if (!line.send(1, [&](std::size_t) { return nth_request(index); }, complete)) break;
    }
    return {line.finish(complete)};
  };
  const outcome ending = with_client(given.timeout, buffers, send_all);
  buffers.reset();

  if (!is_complete(ending.state)) check(owner, ending);
  outputs_.cast_results(results);
  if (ending.state != status::ok) {
    ask(owner, "_raise_with_responses", results, nb::cast(count), nb::cast(without_response),
        nb::cast(first_code), nb::cast(first_failure));
  }
  if (given.out.is_none()) return results;
  if (target == nullptr) return ask(owner, "_copy_out", given.out, results);
  std::memcpy(target, PyArray_DATA(as_array(results)), PyArray_NBYTES(as_array(results)));
  return nb::borrow(given.out);
}

std::uint64_t caller::time_call(nb::handle owner, nb::handle request, nb::handle out) const {
  void* const target = outputs_.is_whole ? outputs_.ports[0].target_in(out) : nullptr;
  if (!inputs_.is_whole || target == nullptr) throw nb::type_error("vigil: that is not a response");
  const void* const bytes = checked_data(inputs_.ports[0], request);
  const detail::open_client end = runtime_.handle.open_channel();
  const std::uint64_t began = detail::arch::nanoseconds();
  detail::waiter wait = end->wait_for(end->default_timeout());
  const outcome ending = end->call(kind_, request_at(bytes, inputs_.message_bytes),
                                   response_at(target, outputs_.message_bytes), wait);
  const std::uint64_t ended = detail::arch::nanoseconds();
  check(owner, ending);
  return ended - began;
}

void caller::check_usage(nb::handle owner, const arguments& given) const {
  if (given.inputs.size() != inputs_.ports.size()) refuse(owner, "_usage");
  if (given.stream.is_none() == has_stream_) refuse(owner, "_keyword_usage");
}

/// A child of `fork` must not write to its parent's buffers, and after a fault none can be made.
void caller::check_running(nb::handle owner, optional_timeout timeout) const {
  if (any_client_ == nullptr) {
    const detail::client* lent = nullptr;
    check(owner, with_client(timeout, {}, [&](detail::client& end, auto& /*wait*/) {
            lent = &end;
            return outcome{status::ok};
          }));
    any_client_ = lent;
  }
  check(owner, {any_client_->admission()});
}

void caller::check_lists(const void* requests, std::size_t count) const {
  for (std::size_t i = 0; lists_fit_ != nullptr && i < count; ++i) {
    if (!lists_fit_(static_cast<const std::byte*>(requests) + i * inputs_.message_bytes))
      throw nb::value_error("vigil: a list's size is above its capacity; a size counts items");
  }
}

/// Returns the memory of `out`, or null if there is none or Python must copy the result to it.
void* caller::checked_out(nb::handle owner, nb::handle out, std::optional<npy_intp> count) const {
  if (out.is_none()) return nullptr;
  void* const target =
      outputs_.ports.size() == 1 ? outputs_.ports[0].target_in(out, count.has_value()) : nullptr;
  if (target != nullptr && (!count || PyArray_DIM(as_array(out), 0) == *count)) return target;
  ask(owner, "_check_out", out, count ? nb::make_tuple(*count) : nb::tuple{});
  return nullptr;
}

caller::batch caller::batch_of(nb::handle owner, const arguments& given) const {
  batch all;
  all.inputs.reserve(given.inputs.size());
  std::optional<npy_intp> count;
  const auto has_count = [&](nb::handle array) {
    return !count || PyArray_DIM(as_array(array), 0) == *count;
  };
  for (std::size_t i = 0; i < given.inputs.size(); ++i) {
    const nb::handle value = given.inputs[i];
    nb::object array = inputs_.ports[i].try_batch(value);
    if (!array.is_valid() || !has_count(array))
      array = ask(owner, "_convert_batch", nb::cast(i), value, nb::cast(count));
    const std::byte* const data = checked_data(inputs_.ports[i], array, true);
    count = PyArray_DIM(as_array(array), 0);
    all.inputs.push_back({std::move(array), data});
  }
  if (has_stream_) {
    all.streams = streams_of(given.stream, count);
    count = std::ssize(all.streams);
  }
  if (!count) refuse(owner, "_usage");
  all.count = *count;
  return all;
}

void caller::pack(nb::handle owner, const arguments& given, std::byte* request,
                  std::byte* buffer) const {
  inputs_.zero_padding(request);
  std::byte* const base = inputs_.base(request, buffer);
  for (std::size_t i = 0; i < given.inputs.size(); ++i) {
    const port& each = inputs_.ports[i];
    if (each.try_pack(given.inputs[i], base)) continue;
    const nb::object converted = ask(owner, "_convert", nb::cast(i), nb::handle{given.inputs[i]});
    std::memcpy(base + each.offset, checked_data(each, converted), each.bytes);
  }
  if (has_stream_) {
    const std::uint32_t stream = stream_of(given.stream);
    std::memcpy(request, &stream, sizeof stream);
  }
  attach_views(request, buffer);
}

/// It needs no GIL, and leaves the padding as it is.
void caller::pack(const batch& all, std::size_t index, std::byte* request,
                  std::byte* buffer) const {
  std::byte* const base = inputs_.base(request, buffer);
  for (std::size_t i = 0; i < all.inputs.size(); ++i) {
    const port& each = inputs_.ports[i];
    std::memcpy(base + each.offset, all.inputs[i].data + index * each.bytes, each.bytes);
  }
  if (has_stream_) std::memcpy(request, &all.streams[index], sizeof all.streams[index]);
  attach_views(request, buffer);
}

void caller::attach_views(std::byte* request, std::byte* buffer) const {
  if (buffer == nullptr) return;
  inputs_.write_view(request, buffer);
  outputs_.write_view(request, buffer);
  buffers_->hand_to_device(inputs_.base(request, buffer), inputs_.view_bytes);
}

/// Prepares the outputs that have been read for the buffer's next request.
void caller::release_outputs(std::byte* buffer) const {
  if (buffer != nullptr)
    buffers_->hand_to_device(outputs_.base(nullptr, buffer), outputs_.view_bytes);
}

void bind_calls(nb::module_& module) {
  using namespace nb::literals;
  if (_import_array() < 0) throw nb::python_error{};
  module.attr("Callable") = make_callable_type();
  nb::class_<caller>(module, "Caller")
      .def(nb::init<served_runtime&, std::uint32_t, nb::handle, nb::handle, bool, nb::handle>(),
           "runtime"_a, "kind"_a, "inputs"_a, "outputs"_a, "has_stream"_a, "buffers"_a.none(),
           nb::keep_alive<1, 2>())
      .def(
          "call",
          [](const caller& self, nb::handle owner, nb::handle request, nb::handle out,
             std::optional<double> timeout, nb::handle viewed) {
            PyObject* const inputs[] = {request.ptr()};
            return self.call(owner, {inputs, Py_None, out, timeout_of(timeout)}, viewed);
          },
          "owner"_a, "request"_a, "out"_a.none(), "timeout"_a.none(), "viewed"_a)
      .def("time_call", &caller::time_call);
}

}  // namespace vigil::python
