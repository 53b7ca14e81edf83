#include "cuda/context.hpp"

#include "cuda/calls.hpp"
#include "cuda/driver.hpp"
#include "os/fail.hpp"

namespace vigil::detail {

context context::of_caller(device where) {
  context found{where};
  CUdevice gpu = 0;
  const bool has_own = where.is_cuda() && driver().get_current(&found.handle) == CUDA_SUCCESS &&
                       found.handle != nullptr && driver().get_device(&gpu) == CUDA_SUCCESS &&
                       gpu == where.ordinal() &&
                       driver().get_id(found.handle, &found.id) == CUDA_SUCCESS;
  return has_own ? found : context{where};
}

context_scope::context_scope(const context& wanted) : on_gpu_(wanted.where.is_cuda()) {
  if (!on_gpu_) return;
  check(driver().get_current(&previous_), "use CUDA");
  check(driver().exchange_capture_mode(&capture_mode_), "use CUDA");
  try {
    activate(wanted);
  } catch (...) {
    restore();
    throw;
  }
}

void context_scope::activate(const context& wanted) {
  const int gpu = wanted.where.ordinal();
  if (wanted.handle == nullptr) {
    switched_ = true;
    return check(cudaSetDevice(gpu), fmt::format("use GPU {}", gpu));
  }
  unsigned long long id = 0;
  if (driver().get_id(wanted.handle, &id) != CUDA_SUCCESS || id != wanted.id) {
    fail("the CUDA context on GPU {} has been reset or destroyed; make this object again", gpu);
  }
  switched_ = wanted.handle != previous_;
  if (switched_) check(driver().set_current(wanted.handle), "use the CUDA context");
}

void context_scope::restore() noexcept {
  if (!on_gpu_) return;
  if (switched_) driver().set_current(previous_);
  driver().exchange_capture_mode(&capture_mode_);
}

}  // namespace vigil::detail
