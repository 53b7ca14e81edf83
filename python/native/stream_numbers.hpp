#pragma once

#include <string>
#include <vector>

#include "scalars.hpp"

namespace vigil::python {

inline constexpr std::uint32_t unknown_stream = std::numeric_limits<std::uint32_t>::max();

/// A number that a `stream_id` cannot hold becomes one that no runtime has, so that its request
/// fails like any other that is out of range.
template <class Integer>
std::uint32_t narrow_stream(Integer number) {
  return std::in_range<std::uint32_t>(number) ? static_cast<std::uint32_t>(number) : unknown_stream;
}

inline std::uint32_t stream_of(nb::handle object) {
  int overflow = 0;
  const std::int64_t number = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (number == -1 && PyErr_Occurred() != nullptr) {
    if (PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error{};
    PyErr_Clear();
    const std::string type = Py_TYPE(object.ptr())->tp_name;
    throw nb::type_error(("vigil: a stream is an integer, not this " + type).c_str());
  }
  return narrow_stream(number);  // It is -1 after an overflow.
}

/// Returns false unless it is a vector of integers in this machine's order of bytes.
inline bool read_stream_array(PyArrayObject* array, std::vector<std::uint32_t>& numbers) {
  if (PyArray_NDIM(array) != 1 || !PyArray_ISNOTSWAPPED(array)) return false;
  return visit_integer_type(PyArray_DESCR(array), [&](auto number) {
    const char* item = PyArray_BYTES(array);
    const npy_intp stride = PyArray_STRIDE(array, 0);
    for (std::uint32_t& narrowed : numbers) {
      std::memcpy(&number, item, sizeof number);
      narrowed = narrow_stream(number);
      item += stride;
    }
    return true;
  });
}

/// Returns false if it has a number that a `stream_id` cannot hold. `numbers` is not empty.
inline bool read_stream_range(nb::handle range, std::vector<std::uint32_t>& numbers) {
  const std::int64_t steps = std::ssize(numbers) - 1;
  const std::int64_t first = stream_of(nb::object{range[0]});
  const std::int64_t last = stream_of(nb::object{range[steps]});
  if (std::max(first, last) == unknown_stream) return false;
  const std::int64_t step = steps == 0 ? 0 : (last - first) / steps;
  for (std::int64_t i = 0; i <= steps; ++i)
    numbers[i] = static_cast<std::uint32_t>(first + i * step);
  return true;
}

/// `count` is the number of requests, unless a model has no inputs that tell it.
inline std::vector<std::uint32_t> streams_of(nb::handle object, std::optional<npy_intp> count) {
  const Py_ssize_t size = PySequence_Size(object.ptr());
  if (size < 0 || PyAnySet_Check(object.ptr()) != 0) {
    PyErr_Clear();
    throw nb::type_error("vigil: streams must be a list, a range or an array of integers");
  }
  if (size != count.value_or(size)) {
    throw nb::value_error(("vigil: streams has " + std::to_string(size) +
                           " numbers, but the batch has " + std::to_string(*count) + " requests")
                              .c_str());
  }
  std::vector<std::uint32_t> numbers(size);
  if (PyArray_CheckExact(object.ptr()) && read_stream_array(as_array(object), numbers))
    return numbers;
  if (PyRange_Check(object.ptr()) && size != 0 && read_stream_range(object, numbers))
    return numbers;
  // Unlike a list, a tuple cannot change while an item's `__index__` runs.
  const auto items = nb::steal<nb::tuple>(PySequence_Tuple(object.ptr()));
  if (!items.is_valid()) throw nb::python_error{};
  if (items.size() != numbers.size()) throw nb::value_error("vigil: streams changed its length");
  for (Py_ssize_t i = 0; i < size; ++i) numbers[i] = stream_of(PyTuple_GET_ITEM(items.ptr(), i));
  return numbers;
}

}  // namespace vigil::python
