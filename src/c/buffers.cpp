#include <bit>
#include <vigil/buffer.hpp>

#include "c/handles.hpp"

struct vigil_buffer {
  vigil::detail::allocation memory;
  size_t count;
  bool is_mapped;
};

namespace c = vigil::detail::c;

namespace {

vigil_status allocate(int device, vigil::detail::memory_kind kind, size_t count, size_t item_size,
                      vigil_buffer** buffer) {
  if (buffer == nullptr || item_size == 0)
    return c::report(VIGIL_INVALID, "vigil: buffer is NULL, or item_size is 0");
  return c::make(buffer, [&] {
    return vigil_buffer{{c::device_of(device), kind, count, item_size},
                        count,
                        kind == vigil::detail::memory_kind::mapped};
  });
}

}  // namespace

vigil_status vigil_buffer_mapped(int device, size_t count, size_t item_size,
                                 vigil_buffer** buffer) {
  return allocate(device, vigil::detail::memory_kind::mapped, count, item_size, buffer);
}

vigil_status vigil_buffer_on_device(int device, size_t count, size_t item_size,
                                    vigil_buffer** buffer) {
  return allocate(device, vigil::detail::memory_kind::device, count, item_size, buffer);
}

void vigil_buffer_destroy(vigil_buffer* buffer) { delete buffer; }

vigil_view vigil_buffer_view(const vigil_buffer* buffer) {
  return buffer != nullptr ? vigil_view{buffer->memory.address(), buffer->count} : vigil_view{};
}

void* vigil_buffer_data(vigil_buffer* buffer) {
  return buffer != nullptr && buffer->is_mapped ? buffer->memory.data() : nullptr;
}

vigil_status vigil_upload(vigil_buffer* buffer, const void* bytes, size_t size,
                          int64_t timeout_ns) {
  VIGIL_REQUIRE(buffer);
  if (size != 0) VIGIL_REQUIRE(bytes);
  return c::guarded([&] { buffer->memory.upload(bytes, size, c::timeout_of(timeout_ns)); });
}

vigil_status vigil_download(const vigil_buffer* buffer, void* bytes, size_t size,
                            int64_t timeout_ns) {
  VIGIL_REQUIRE(buffer);
  if (size != 0) VIGIL_REQUIRE(bytes);
  return c::guarded([&] { buffer->memory.download(bytes, size, c::timeout_of(timeout_ns)); });
}

vigil_status vigil_make_view(int device, const void* items, size_t count, size_t item_size,
                             size_t alignment, int writable, vigil_view* view) {
  VIGIL_REQUIRE(view);
  if (item_size == 0 || !std::has_single_bit(alignment)) {
    return c::report(VIGIL_INVALID, "vigil: item_size is 0, or alignment is not a power of two");
  }
  return c::guarded([&] {
    *view = {vigil::detail::checked_address(
                 c::device_of(device), {items, count, item_size, alignment, writable != 0}, {}),
             count};
  });
}

vigil_status vigil_wait_until_freed(int64_t timeout_ns) {
  const bool freed =
      vigil::wait_until_freed(c::timeout_of(timeout_ns).value_or(vigil::options{}.setup_timeout));
  return freed ? VIGIL_OK : c::report(VIGIL_TIMED_OUT, "vigil: some memory is still in use");
}
