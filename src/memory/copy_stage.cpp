#include "memory/copy_stage.hpp"

#include <algorithm>
#include <cstring>
#include <map>
#include <tuple>

#include "os/fail.hpp"
#include "os/fork.hpp"

namespace vigil::detail {

std::shared_ptr<copy_stage> copy_stage::of(const context& home) {
  using key = std::pair<int, unsigned long long>;
  auto& known = process_local<std::map<key, std::weak_ptr<copy_stage>>>();
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<copy_stage>& entry = known[{home.where.ordinal(), home.id}];
  std::shared_ptr<copy_stage> stage = entry.lock();
  if (!stage) entry = stage = std::make_shared<copy_stage>(home);
  return stage;
}

copy_stage::copy_stage(const context& home)
    : home_(home), stream_(home.where.is_cuda() ? make_stream() : nullptr) {}

copy_stage::~copy_stage() {
  try {
    const context_scope active{home_};
    pieces_.free(home_.where, memory_kind::mapped, stream());
    stream_.reset();
  } catch (const error&) {
    std::ignore = stream_.release();  // It went with its context.
    pieces_.free_without_context(home_.where);
  }
}

void copy_stage::upload(std::byte* target, std::size_t bytes, const piece_copy& fill) {
  for (std::size_t at = 0; at < bytes; at += piece_bytes) {
    const std::size_t count = std::min(bytes - at, piece_bytes);
    if (!fill(room_for(at), at, count)) break;
    if (at != 0) await_copy();
    begin_copy(target + at, room_for(at), count);
  }
  await_copy();
}

void copy_stage::download(const std::byte* source, std::size_t bytes, const piece_copy& empty) {
  const auto fetch = [&](std::size_t at) {
    if (at < bytes) begin_copy(room_for(at), source + at, std::min(bytes - at, piece_bytes));
  };
  fetch(0);
  for (std::size_t at = 0; at < bytes; at += piece_bytes) {
    await_copy();
    fetch(at + piece_bytes);
    if (!empty(room_for(at), at, std::min(bytes - at, piece_bytes))) return await_copy();
  }
}

std::byte* copy_stage::room_for(std::size_t offset) {
  if (pieces_.data == nullptr) {
    pieces_ = pooled_memory::allocate(home_.where, memory_kind::mapped, 2 * piece_bytes, stream());
  }
  if (pieces_.data == nullptr) fail("cannot pin memory for a copy; free some");
  return static_cast<std::byte*>(pieces_.data) + offset % (2 * piece_bytes);
}

void copy_stage::begin_copy(void* target, const void* source, std::size_t bytes) const {
  if (stream_) {
    check(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, stream()), "copy a buffer");
  } else {
    std::memcpy(target, source, bytes);
  }
}

void copy_stage::await_copy() const {
  if (stream_) check(cudaStreamSynchronize(stream()), "copy a buffer");
}

void copy_stage::zero(void* target, std::size_t bytes) const {
  if (stream_) {
    check(cudaMemsetAsync(target, 0, bytes, stream_.get()), "zero device memory");
    check(cudaStreamSynchronize(stream_.get()), "zero device memory");
  } else {
    std::memset(target, 0, bytes);
  }
}

}  // namespace vigil::detail
