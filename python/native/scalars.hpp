#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

#include "message_layout.hpp"

namespace vigil::python {

/// The value of a Python or NumPy integer, if it fits.
inline std::optional<std::int64_t> integer_of(PyObject* object) {
  if (!PyLong_Check(object) && !PyArray_IsScalar(object, Integer)) return {};
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (value == -1 && PyErr_Occurred() != nullptr) {
    PyErr_Clear();  // NumPy counts `timedelta64` among its integers.
    return {};
  }
  return overflow == 0 ? std::optional{value} : std::nullopt;
}

/// Returns `visit(T{})` for the integer type of these items, or false if they are no integers.
template <class Visit>
bool visit_integer_type(const PyArray_Descr* items, Visit visit) {
  if (!PyTypeNum_ISINTEGER(items->type_num)) return false;
  const bool is_signed = PyTypeNum_ISSIGNED(items->type_num);
  switch (PyDataType_ELSIZE(items)) {
    case 1: return is_signed ? visit(std::int8_t{}) : visit(std::uint8_t{});
    case 2: return is_signed ? visit(std::int16_t{}) : visit(std::uint16_t{});
    case 4: return is_signed ? visit(std::int32_t{}) : visit(std::uint32_t{});
    default: return is_signed ? visit(std::int64_t{}) : visit(std::uint64_t{});
  }
}

/// Writes a Python or NumPy number as one of these items. Returns false to leave it to the
/// conversion in Python, which knows the rarer cases and words the errors.
inline bool write_scalar(PyObject* object, const PyArray_Descr* items, std::byte* target) {
  const auto write = [&](auto value) {
    std::memcpy(target, &value, sizeof value);
    return true;
  };
  const int type = items->type_num;
  if (Py_TYPE(object) == items->typeobj && PyTypeNum_ISNUMBER(type)) {
    PyArray_ScalarAsCtype(object, target);
    return true;
  }
  if (PyFloat_Check(object)) {
    const double value = PyFloat_AS_DOUBLE(object);
    if (type == NPY_DOUBLE) return write(value);
    return type == NPY_FLOAT && std::abs(value) <= std::numeric_limits<float>::max() &&
           write(static_cast<float>(value));
  }
  const std::optional<std::int64_t> value = integer_of(object);
  if (!value) return false;
  if (type == NPY_BOOL) return (*value == 0 || *value == 1) && write(*value == 1);
  if (type == NPY_FLOAT) return write(static_cast<float>(*value));
  if (type == NPY_DOUBLE) return write(static_cast<double>(*value));
  return visit_integer_type(
      items, [&]<class T>(T) { return std::in_range<T>(*value) && write(static_cast<T>(*value)); });
}

}  // namespace vigil::python
