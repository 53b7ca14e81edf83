#pragma once

// NumPy's C API takes a third of the time of nanobind's arrays.
#include <nanobind/nanobind.h>
#include <numpy/arrayobject.h>
#include <numpy/arrayscalars.h>

#include <algorithm>
#include <optional>
#include <ranges>
#include <span>

namespace vigil::python {

namespace nb = nanobind;

inline PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

/// The dtype and shape of a message or of one of its ports, as those of an array that holds one.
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
    const bool fits = PyArray_IS_C_CONTIGUOUS(array) && has_shape(array, batch) &&
                      has_items(PyArray_DESCR(array));
    return fits ? PyArray_DATA(array) : nullptr;
  }

  /// Its items if `data_of` would accept it but for its having floats in place of halves.
  [[nodiscard]] const void* floats_of(nb::handle object, bool batch = false) const {
    if (items()->type_num != NPY_HALF || !PyArray_CheckExact(object.ptr())) return nullptr;
    PyArrayObject* const array = as_array(object);
    const bool fits =
        PyArray_TYPE(array) == NPY_FLOAT && PyArray_ISCARRAY_RO(array) && has_shape(array, batch);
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

  [[nodiscard]] PyArray_Descr* items() const { return PyArray_DESCR(as_array(example_)); }

  std::size_t bytes;

 private:
  [[nodiscard]] int rank() const { return PyArray_NDIM(as_array(example_)); }
  [[nodiscard]] const npy_intp* shape() const { return PyArray_DIMS(as_array(example_)); }
  [[nodiscard]] bool has_items(PyArray_Descr* other) const {
    return other == items() || PyArray_EquivTypes(other, items()) != 0;
  }

  /// Axes of length one make no difference.
  [[nodiscard]] bool has_shape(PyArrayObject* array, bool batch) const {
    const int skipped = batch ? 1 : 0;
    if (PyArray_NDIM(array) < skipped) return false;
    const std::span other{PyArray_DIMS(array) + skipped, PyArray_DIMS(array) + PyArray_NDIM(array)};
    if (std::ranges::equal(other, std::span{shape(), shape() + rank()}, std::equal_to{}))
      return true;
    const auto longer = std::views::filter([](npy_intp length) { return length != 1; });
    return std::ranges::equal(other | longer, std::span{shape(), shape() + rank()} | longer);
  }

  [[nodiscard]] void* data_of_record(nb::handle object) const {
    if (rank() != 0 || !PyArray_IsScalar(object.ptr(), Void)) return nullptr;
    auto* const record = reinterpret_cast<PyVoidScalarObject*>(object.ptr());
    return has_items(record->descr) ? record->obval : nullptr;
  }

  nb::object example_;
};

}  // namespace vigil::python
