#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include <algorithm>
#include <vigil/buffer.hpp>

#include "cuda/calls.hpp"
#include "module.hpp"
#include "os/deadline.hpp"
#include "without_gil.hpp"

namespace vigil::python {
namespace {

/// What a DLPack capsule held. Its producer keeps the memory for as long as this lives.
struct tensor {
  nb::ndarray<nb::ro> array;
  bool writable = false;

  [[nodiscard]] bool is_contiguous() const {
    std::int64_t expected = 1;
    for (std::size_t axis = array.ndim(); axis > 0 && array.size() != 0; --axis) {
      if (array.shape(axis - 1) != 1 && array.stride(axis - 1) != expected) return false;
      expected *= static_cast<std::int64_t>(array.shape(axis - 1));
    }
    return true;
  }
};

/// Refuses what nanobind would overlook in a capsule of DLPack 1 or later.
void check_versioned(nb::handle capsule) {
  constexpr const char* name = "dltensor_versioned";
  constexpr std::uint64_t is_copied = 2;
  /// The beginning of `DLManagedTensorVersioned`.
  struct header {
    std::uint32_t major;
    std::uint32_t minor;
    void* context;
    void (*deleter)(header*);
    std::uint64_t flags;
  };
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return;
  const auto* found = static_cast<const header*>(PyCapsule_GetPointer(capsule.ptr(), name));
  if (found->major != 1) throw nb::value_error("it speaks another major version of DLPack than 1");
  if ((found->flags & is_copied) != 0)
    throw nb::value_error("its library hands out a copy, which would not follow the tensor");
}

void import_tensor(tensor* self, nb::handle capsule, bool writable) {
  check_versioned(capsule);
  nb::ndarray<nb::ro> array;
  if (nb::ndarray<> changeable; writable && nb::try_cast(capsule, changeable, false)) {
    array = nb::ndarray<nb::ro>{changeable};
  } else if (writable || !nb::try_cast(capsule, array, false)) {
    throw nb::value_error(writable ? "it is read-only, and the handler's view is not const"
                                   : "it is not a DLPack tensor");
  }
  if (array.dtype().lanes != 1 || array.dtype().bits % 8 != 0)
    throw nb::value_error("it packs several numbers into an item; view it as numbers or as bytes");
  new (self) tensor{array, writable};
}

/// What a tensor's producer is asked to order its work before.
class stream {
 public:
  explicit stream(int ordinal) : home_(detail::context::of_caller(device::cuda(ordinal))) {
    const detail::context_scope active{home_};
    handle_ = detail::make_stream(false);
  }
  stream(const stream&) = delete;
  stream& operator=(const stream&) = delete;
  ~stream() { detail::destroy_stream(home_, handle_.release()); }

  [[nodiscard]] std::uintptr_t address() const {
    return reinterpret_cast<std::uintptr_t>(handle_.get());
  }

  [[nodiscard]] bool await_idle(double seconds) const {
    const detail::context_scope active{home_};
    cudaError_t state = cudaSuccess;
    const bool idle = detail::poll_until(detail::deadline_after(duration_of(seconds)), [&] {
      return (state = cudaStreamQuery(handle_.get())) != cudaErrorNotReady;
    });
    if (idle) detail::check(state, "wait for the work on a tensor");
    return idle;
  }

 private:
  detail::context home_;
  detail::stream_handle handle_;
};

}  // namespace

void bind_memory(nb::module_& module) {
  const nb::call_guard<without_gil> unlocked;
  nb::class_<tensor>(module, "Tensor")
      .def("__init__", import_tensor)
      .def_prop_ro("size", [](const tensor& self) { return self.array.size(); })
      .def_prop_ro("item",
                   [](const tensor& self) {
                     return std::pair{self.array.dtype().code, self.array.itemsize()};
                   })
      .def_prop_ro("is_contiguous", &tensor::is_contiguous)
      .def(
          "address_on",
          [](const tensor& self, int ordinal) {
            const std::size_t item = std::max<std::size_t>(self.array.itemsize(), 1);
            return detail::checked_address(
                device_of(ordinal),
                {self.array.data(), self.array.size(), item, item, self.writable}, {});
          },
          unlocked);

  using detail::allocation;
  nb::class_<allocation>(module, "Buffer")
      .def(
          "__init__",
          [](allocation* self, int ordinal, std::size_t bytes, bool mapped) {
            new (self) allocation{
                device_of(ordinal),
                mapped ? detail::memory_kind::mapped : detail::memory_kind::device, bytes};
          },
          unlocked)
      .def_prop_ro("address", &allocation::address)
      .def(
          "upload",
          [](allocation& self, const tensor& source) {
            self.upload(source.array.data(), source.array.nbytes());
          },
          unlocked);

  nb::class_<stream>(module, "Stream")
      .def(nb::init<int>(), unlocked)
      .def_prop_ro("address", &stream::address)
      .def("await_idle", &stream::await_idle, unlocked);
}

}  // namespace vigil::python
