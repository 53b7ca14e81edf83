#include "memory/memory_block.hpp"

#include <cstring>
#include <vigil/error.hpp>

namespace vigil::detail {

bool memory_block::try_allocate() {
  home = context::of_caller(home.where);
  std::shared_ptr<copy_stage> shared = copy_stage::of(home);
  memory = pooled_memory::allocate(home.where, kind, bytes, shared->stream());
  if (memory.data != nullptr) stage = std::move(shared);
  return memory.data != nullptr;
}

void memory_block::zero() const {
  if (kind == memory_kind::device) return stage->zero(memory.data, bytes);
  std::memset(memory.data, 0, bytes);
}

void memory_block::free() noexcept {
  const std::shared_ptr<copy_stage> last_use = std::move(stage);
  try {
    const context_scope active{home};
    memory.free(home.where, kind, last_use->stream());
  } catch (const error&) {
    memory.free_without_context(home.where);
  }
}

}  // namespace vigil::detail
