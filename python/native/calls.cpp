// The hot path. It uses NumPy's C API, which takes a third of the time of nanobind's arrays.

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <vigil/detail/client/pipeline.hpp>

#include "interruptible_wait.hpp"
#include "module.hpp"

namespace vigil::python {
namespace {

using namespace nb::literals;
using detail::outcome;

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

/// The dtype and shape of a message, as those of an array that holds one.
class message_layout {
 public:
  explicit message_layout(nb::object example) : example_(std::move(example)) {
    if (!PyArray_Check(example_.ptr())) throw nb::type_error("an array is needed");
    bytes = PyArray_NBYTES(as_array(example_));
  }

  /// Its bytes if it is exactly such a message, or with `batch` an array of them; otherwise null.
  [[nodiscard]] void* data_of(nb::handle object, bool batch = false) const {
    if (!PyArray_CheckExact(object.ptr())) return batch ? nullptr : data_of_record(object);
    PyArrayObject* const array = as_array(object);
    const int skipped = batch ? 1 : 0;
    const bool fits = PyArray_NDIM(array) == rank() + skipped && PyArray_IS_C_CONTIGUOUS(array) &&
                      std::equal(shape(), shape() + rank(), PyArray_DIMS(array) + skipped) &&
                      has_items(PyArray_DESCR(array));
    return fits ? PyArray_DATA(array) : nullptr;
  }

  /// One message, or an array of them.
  [[nodiscard]] nb::object make_array(std::optional<npy_intp> count = {}) const {
    npy_intp sizes[NPY_MAXDIMS + 1];
    sizes[0] = count.value_or(0);
    std::copy_n(shape(), rank(), sizes + 1);
    const int skipped = count ? 0 : 1;
    Py_INCREF(items());
    PyObject* const made = PyArray_NewFromDescr(&PyArray_Type, items(), rank() + 1 - skipped,
                                                sizes + skipped, nullptr, nullptr, 0, nullptr);
    if (made == nullptr) throw nb::python_error{};
    return nb::steal(made);
  }

  std::size_t bytes;

 private:
  [[nodiscard]] int rank() const { return PyArray_NDIM(as_array(example_)); }
  [[nodiscard]] const npy_intp* shape() const { return PyArray_DIMS(as_array(example_)); }
  [[nodiscard]] PyArray_Descr* items() const { return PyArray_DESCR(as_array(example_)); }
  [[nodiscard]] bool has_items(PyArray_Descr* other) const {
    return other == items() || PyArray_EquivTypes(other, items()) != 0;
  }

  [[nodiscard]] void* data_of_record(nb::handle object) const {
    if (rank() != 0 || !PyArray_IsScalar(object.ptr(), Void)) return nullptr;
    auto* const record = reinterpret_cast<PyVoidScalarObject*>(object.ptr());
    return has_items(record->descr) ? record->obval : nullptr;
  }

  nb::object example_;
};

/// Sends requests of one kind. Its subclass in Python converts whatever does not fit as it is.
class caller {
 public:
  caller(served_runtime& runtime, std::uint32_t kind, nb::object request, nb::object response)
      : handle_(runtime.handle),
        kind_(kind),
        request_(std::move(request)),
        response_(std::move(response)) {
    const auto kinds = handle_.kinds();
    if (kind >= kinds.size() || kinds[kind].request_bytes != request_.bytes ||
        kinds[kind].response_bytes != response_.bytes) {
      throw nb::value_error("vigil: the dtypes are not those of the image");
    }
  }

  nb::object call(nb::handle self, nb::handle request, nb::handle out,
                  optional_timeout timeout) const {
    nb::object converted;
    const void* bytes = request_.data_of(request);
    if (bytes == nullptr) bytes = checked_data(converted = self.attr("_convert")(request), false);
    void* const target = out.is_none() ? nullptr : response_.data_of(out);
    const bool is_direct =
        target != nullptr && PyArray_CheckExact(out.ptr()) && PyArray_ISWRITEABLE(as_array(out));
    if (!is_direct && !out.is_none()) self.attr("_check_out")(out, nb::tuple{});

    // A reply arrives in parts, and `out` gets all of it or nothing.
    alignas(64) std::byte reply[detail::max_message_bytes];
    outcome ending;
    {
      interruptible_wait wait{handle_.wait_for(timeout)};
      if (const lent_client end = borrow(wait, ending.state)) {
        ending = end->call(kind_, detail::request_at(bytes, request_.bytes),
                           detail::response_at(reply, response_.bytes), wait);
      }
    }
    check(self, ending, {});
    if (is_direct) {
      std::memcpy(target, reply, response_.bytes);
      return nb::borrow(out);
    }
    nb::object result = response_.make_array();
    std::memcpy(PyArray_DATA(as_array(result)), reply, response_.bytes);
    if (!out.is_none()) return self.attr("_copy_out")(out, result);
    return nb::steal(PyArray_Return(as_array(result.release())));
  }

  nb::object call_all(nb::handle self, nb::handle requests, optional_timeout timeout) const {
    const void* const bytes = checked_data(requests, true);
    const npy_intp count = PyArray_DIM(as_array(requests), 0);
    nb::object results = response_.make_array(count);
    void* const replies = PyArray_DATA(as_array(results));
    std::memset(replies, 0, count * response_.bytes);
    outcome ending;
    std::optional<std::uint64_t> first_failure;
    {
      interruptible_wait wait{handle_.wait_for(timeout)};
      auto complete = [&](std::uint64_t index, auto& take) {
        wait.count_turn();
        outcome out;
        if (!take(detail::response_at(replies, response_.bytes, index), out)) return false;
        if (out.state == status::failed && !first_failure) {
          first_failure = index;
          ending.error_code = out.error_code;
        }
        return true;
      };
      if (const lent_client end = borrow(wait, ending.state);
          end && !wait.until([&] { return end->settle(); })) {
        ending.state = end->count_timeout();
      } else if (end) {
        detail::pipeline line{*end, kind_, timeout.value_or(end->default_timeout())};
        line.send(
            count, [&](std::size_t i) { return detail::request_at(bytes, request_.bytes, i); },
            complete);
        ending.state = line.finish(complete);
      }
    }
    check(self, ending, first_failure);
    return results;
  }

  /// For the benchmark: the same call on a channel, timed in C++. Returns nanoseconds.
  std::int64_t time_call(nb::handle self, nb::handle request, nb::handle out) const {
    const void* const bytes = checked_data(request, false);
    void* const target = response_.data_of(out);
    if (target == nullptr) throw nb::type_error("vigil: that is not a response");
    const detail::open_client end = handle_.open_channel();
    const std::uint64_t began = detail::arch::nanoseconds();
    detail::waiter wait = end->wait_for(end->default_timeout());
    const outcome ending = end->call(kind_, detail::request_at(bytes, request_.bytes),
                                     detail::response_at(target, response_.bytes), wait);
    const std::uint64_t ended = detail::arch::nanoseconds();
    check(self, ending, {});
    return static_cast<std::int64_t>(ended - began);
  }

 private:
  struct giver_back {
    const detail::runtime_handle* handle;
    void operator()(detail::client* end) const { handle->give_back(*end); }
  };
  using lent_client = std::unique_ptr<detail::client, giver_back>;

  /// In spells, between which the GIL is released and signals are handled.
  lent_client borrow(interruptible_wait& wait, status& refusal) const {
    for (std::chrono::nanoseconds spell{};;) {
      detail::waiter briefly = handle_.wait_for(spell);
      detail::client* const end = handle_.borrow(briefly, refusal);
      if (end != nullptr || refusal != status::full || !wait.whole().in_time())
        return {end, {&handle_}};
      spell = std::min<std::chrono::nanoseconds>(
          wait.whole().time_left(), wait.look_at_clock() ? interruptible_wait::between_signal_checks
                                                         : interruptible_wait::with_gil);
    }
  }

  [[nodiscard]] const void* checked_data(nb::handle object, bool batch) const {
    const void* const bytes = request_.data_of(object, batch);
    if (bytes == nullptr) throw nb::type_error("vigil: that is not a request");
    return bytes;
  }

  static void check(nb::handle self, outcome ending, std::optional<std::uint64_t> index) {
    if (ending.state == status::ok) return;
    self.attr("_raise")(to_string(ending.state).data(), ending.error_code, index);
  }

  const detail::runtime_handle& handle_;
  std::uint32_t kind_;
  message_layout request_;
  message_layout response_;
};

nb::object call_with(nb::handle self, PyObject* arguments, PyObject* keywords) {
  if (PyTuple_GET_SIZE(arguments) != 1 || !nb::inst_ready(self)) {
    throw nb::type_error("vigil: a call takes one request, and the keywords out and timeout");
  }
  PyObject* out = Py_None;
  std::optional<double> timeout;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; keywords != nullptr && PyDict_Next(keywords, &at, &key, &value) != 0;) {
    if (PyUnicode_CompareWithASCIIString(key, "out") == 0) {
      out = value;
    } else if (PyUnicode_CompareWithASCIIString(key, "timeout") != 0 ||
               !nb::try_cast(nb::handle{value}, timeout)) {
      throw nb::type_error("vigil: a call takes only the keywords out, and timeout in seconds");
    }
  }
  return nb::inst_ptr<caller>(self)->call(self, PyTuple_GET_ITEM(arguments, 0), out,
                                          timeout_of(timeout));
}

/// A slot of the type, because nanobind's own dispatch would take as long as all the rest.
PyObject* call_slot(PyObject* self, PyObject* arguments, PyObject* keywords) {
  try {
    return call_with(self, arguments, keywords).release().ptr();
  } catch (nb::python_error& thrown) {
    thrown.restore();
  } catch (const nb::builtin_exception& thrown) {
    PyErr_SetString(
        thrown.type() == nb::exception_type::value_error ? PyExc_ValueError : PyExc_TypeError,
        thrown.what());
  } catch (const std::exception& thrown) {
    PyErr_SetString(PyExc_RuntimeError, thrown.what());
  }
  return nullptr;
}

}  // namespace

void bind_calls(nb::module_& module) {
  if (_import_array() < 0) throw nb::python_error{};
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot)}, {}};
  nb::class_<caller>(module, "Caller", nb::type_slots(slots))
      .def(nb::init<served_runtime&, std::uint32_t, nb::object, nb::object>(),
           nb::keep_alive<1, 2>())
      .def(
          "_call_all",
          [](nb::pointer_and_handle<caller> self, nb::handle requests,
             std::optional<double> timeout) {
            return self.p->call_all(self.h, requests, timeout_of(timeout));
          },
          "requests"_a, "timeout"_a.none())
      .def("_time_call", [](nb::pointer_and_handle<caller> self, nb::handle request,
                            nb::handle out) { return self.p->time_call(self.h, request, out); });
}

}  // namespace vigil::python
