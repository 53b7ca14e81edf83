#pragma once

#include <cstring>
#include <vector>
#include <vigil/detail/arch/halves.hpp>

#include "scalars.hpp"

namespace vigil::python {

/// One argument or result of a call, made from a `PortLayout`.
struct port : message_layout {
  explicit port(nb::handle given)
      : message_layout(given.attr("example")),
        offset(nb::cast<std::size_t>(given.attr("offset"))),
        cast(given.attr("cast")) {}

  /// Rounding to halves writes whole groups of four, and so up to this many zeros beyond a port.
  static constexpr std::size_t overrun = 6;

  /// Returns false if Python must convert the value first.
  [[nodiscard]] bool try_pack(nb::handle value, std::byte* base) const {
    if (!cast.is_none()) return false;
    std::byte* const target = base + offset;
    if (const void* const data = data_of(value)) {
      std::memcpy(target, data, bytes);
      return true;
    }
    if (const void* const floats = floats_of(value))
      return bytes == 0 || detail::arch::round_to_halves(floats, bytes / 2, target);
    return std::cmp_equal(bytes, PyDataType_ELSIZE(items())) &&
           write_scalar(value.ptr(), items(), target);
  }

  /// An array that holds the batch as it travels, or null if Python must convert it first.
  [[nodiscard]] nb::object try_batch(nb::handle batch) const {
    if (!cast.is_none()) return {};
    if (data_of(batch, true) != nullptr) return nb::borrow(batch);
    const auto* const floats = static_cast<const float*>(floats_of(batch, true));
    if (floats == nullptr) return {};
    nb::object rounded = make_array(PyArray_DIM(as_array(batch), 0));
    auto* const halves = static_cast<std::byte*>(PyArray_DATA(as_array(rounded)));
    // The array has no room for an overrun, so the last few are rounded elsewhere.
    const std::size_t rest = PyArray_SIZE(as_array(rounded)) % 4;
    const std::size_t most = PyArray_SIZE(as_array(rounded)) - rest;
    std::byte last[8]{};
    if (!detail::arch::round_to_halves(floats, most, halves) ||
        !detail::arch::round_to_halves(floats + most, rest, last)) {
      return {};
    }
    std::memcpy(halves + 2 * most, last, 2 * rest);
    return rounded;
  }

  /// The memory of `out`, if a result can be written there as it is; otherwise null.
  [[nodiscard]] void* target_in(nb::handle out, bool batch = false) const {
    const bool is_writable = PyArray_CheckExact(out.ptr()) && PyArray_ISWRITEABLE(as_array(out));
    return is_writable && cast.is_none() ? data_of(out, batch) : nullptr;
  }

  std::size_t offset;
  nb::object cast;
};

/// All the arguments or all the results of a call, made from a `Layout`.
class packing {
 public:
  explicit packing(nb::handle given)
      : message_bytes(nb::cast<std::size_t>(given.attr("message_bytes"))),
        view_bytes(nb::cast<std::size_t>(given.attr("view_bytes"))),
        is_done(nb::cast<bool>(given.attr("is_done"))),
        view_field_(nb::cast<std::size_t>(given.attr("view_field"))),
        buffer_offset_(nb::cast<std::size_t>(given.attr("buffer_offset"))) {
    std::size_t end = 0;
    for (const nb::handle each : given.attr("ports")) {
      const port& added = ports.emplace_back(each);
      has_casts_ |= !added.cast.is_none();
      if (view_bytes != 0 || added.bytes == 0) continue;
      if (added.offset > end) gaps_.emplace_back(end, added.offset - end);
      end = added.offset + added.bytes;
    }
    if (message_bytes > end) gaps_.emplace_back(end, message_bytes - end);
    is_whole = ports.size() == 1 && gaps_.empty() && !has_casts_;
  }

  /// Where the ports' offsets count from.
  [[nodiscard]] std::byte* base(std::byte* message, std::byte* buffer) const {
    return view_bytes == 0 ? message : buffer + buffer_offset_;
  }

  /// A handler may compute with the padding of a vector, so that must not hold a NaN.
  void zero_padding(std::byte* message) const {
    for (const auto& [offset, bytes] : gaps_) std::memset(message + offset, 0, bytes);
  }

  /// Writes the `vigil::view` of the ports, if they have one.
  void write_view(std::byte* request, std::byte* buffer) const {
    if (view_bytes == 0) return;
    const std::uint64_t view[] = {reinterpret_cast<std::uintptr_t>(buffer + buffer_offset_),
                                  view_bytes};
    std::memcpy(request + view_field_, view, sizeof view);
  }

  /// Uninitialised results, or batches of them: one array, or a tuple of several.
  [[nodiscard]] nb::object make_results(std::optional<npy_intp> count = {}) const {
    if (ports.size() == 1) return ports[0].make_array(count);
    nb::object results = nb::steal(PyTuple_New(std::ssize(ports)));
    if (!results.is_valid()) throw nb::python_error{};
    for (std::size_t i = 0; i < ports.size(); ++i)
      PyTuple_SET_ITEM(results.ptr(), i, ports[i].make_array(count).release().ptr());
    return results;
  }

  /// Fills the results of the request `index`, or zeroes them if `from` is null. It needs no GIL,
  /// because no other thread has the results yet.
  void unpack(const std::byte* from, nb::handle results, std::size_t index = 0) const {
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const port& each = ports[i];
      char* const target = PyArray_BYTES(result(results, i)) + index * each.bytes;
      if (from == nullptr) {
        std::memset(target, 0, each.bytes);
      } else {
        std::memcpy(target, from + each.offset, each.bytes);
      }
    }
  }

  /// Gives the results the dtypes that the caller sees.
  void cast_results(nb::object& results) const {
    for (std::size_t i = 0; has_casts_ && i < ports.size(); ++i) {
      if (ports[i].cast.is_none()) continue;
      PyObject* const array = PyArray_CastToType(
          result(results, i), reinterpret_cast<PyArray_Descr*>(Py_NewRef(ports[i].cast.ptr())), 0);
      if (array == nullptr) throw nb::python_error{};
      if (ports.size() == 1) {
        results = nb::steal(array);
      } else if (PyTuple_SetItem(results.ptr(), static_cast<Py_ssize_t>(i), array) != 0) {
        throw nb::python_error{};
      }
    }
  }

  std::vector<port> ports;
  std::size_t message_bytes;
  std::size_t view_bytes;
  bool is_done;   ///< Whether the response is `vigil::done`, for which a call returns None.
  bool is_whole;  ///< Whether the message is exactly one port, and so needs no packing.

 private:
  [[nodiscard]] PyArrayObject* result(nb::handle results, std::size_t i) const {
    return as_array(ports.size() == 1 ? results.ptr() : PyTuple_GET_ITEM(results.ptr(), i));
  }

  std::size_t view_field_;
  std::size_t buffer_offset_;
  std::vector<std::pair<std::size_t, std::size_t>> gaps_;  ///< Their offsets and sizes.
  bool has_casts_ = false;
};

}  // namespace vigil::python
