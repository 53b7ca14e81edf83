#include <algorithm>
#include <cstring>
#include <vigil/buffer.hpp>
#include <vigil/detail/cpu_port.hpp>

#include "errand.hpp"
#include "fail.hpp"
#include "memory_block.hpp"
#include "memory_timeout.hpp"
#include "process.hpp"
#include "staged_copy.hpp"

namespace vigil::detail {
namespace {

void retire(memory_block* block) noexcept {
  const std::unique_ptr<memory_block> owned{block};
  // What a child of fork has inherited is its parent's to free.
  if (block->data != nullptr && block->home == &process::current()) {
    block->home->retired_memory.accept(std::move(*block));
  }
}

void allocate(memory_block& block) {
  reclaimer& retired = block.home->retired_memory;
  retired.wait_until_caught_up();
  if (block.try_allocate()) return;
  retired.wait_until_empty(std::chrono::seconds{1});
  if (block.try_allocate()) return;
  fail(
      "cannot allocate {} bytes of {} memory on {}; ask for less, or free some (destroyed buffers "
      "are not freed while a lease is held)",
      block.bytes, block.kind == memory_kind::mapped ? "mapped" : "device", block.where.name());
}

}  // namespace

allocation::allocation(device where, memory_kind kind, std::size_t count, std::size_t item_bytes,
                       optional_timeout timeout) {
  // More than any machine holds, and far from overflowing.
  constexpr std::size_t max_bytes = std::size_t{1} << 46;
  if (count > max_bytes / item_bytes) {
    fail("cannot allocate {} items of {} bytes; check the size", count, item_bytes);
  }
  block_ = {new memory_block{where, kind, count * item_bytes, &process::current()}, retire};
  if (bytes() == 0) return;
  const memory_timeout limit{timeout, bytes()};
  if (!run_errand(where, limit.value(), [block = block_] { allocate(*block); })) {
    limit.fail_to("allocate");
  }
}

std::size_t allocation::bytes() const noexcept { return block_ ? block_->bytes : 0; }

void* allocation::data() const noexcept { return block_ ? block_->data : nullptr; }

void* allocation::host_data() const {
  if (block_ && block_->kind != memory_kind::mapped) {
    fail(
        "the host cannot touch a buffer in device memory; use upload and download, or make it "
        "with buffer::mapped");
  }
  return data();
}

void allocation::upload(const void* source, std::size_t bytes, optional_timeout timeout) {
  if (copy_if_mapped(data(), source, bytes)) return;
  const memory_timeout limit{timeout, bytes};
  if (!copy_to_block(block_, source, bytes, limit.value())) limit.fail_to("upload");
}

void allocation::download(void* target, std::size_t bytes, optional_timeout timeout) const {
  if (copy_if_mapped(target, data(), bytes)) return;
  const memory_timeout limit{timeout, bytes};
  if (!copy_from_block(block_, target, bytes, limit.value())) limit.fail_to("download");
}

void allocation::demote(std::size_t bytes) const {
  // Whatever was copied before this much has left the core's own cache by itself.
  constexpr std::size_t core_cache_bytes = std::size_t{2} << 20;
  if (!block_->where.is_cuda()) return;
  for (std::size_t at = bytes - std::min(bytes, core_cache_bytes); at < bytes; at += 64) {
    cpu::demote_line(static_cast<const std::byte*>(data()) + at);
  }
}

bool allocation::copy_if_mapped(void* target, const void* source, std::size_t bytes) const {
  if (bytes > this->bytes()) {
    fail("cannot copy {} bytes to or from a buffer of {}; pass fewer items", bytes, this->bytes());
  }
  if (bytes == 0) return true;
  if (block_->kind != memory_kind::mapped) return false;
  std::memmove(target, source, bytes);
  demote(bytes);
  return true;
}

}  // namespace vigil::detail

bool vigil::wait_until_freed(std::chrono::nanoseconds timeout) {
  return detail::process::current().retired_memory.wait_until_empty(timeout);
}
