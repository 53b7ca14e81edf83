#include <array>
#include <vigil/device.hpp>

#include "cuda/calls.hpp"
#include "cuda/driver.hpp"
#include "os/fail.hpp"

namespace vigil {

device device::cuda(int ordinal) {
  int count = 0;
  detail::check(cudaGetDeviceCount(&count), "find a GPU");
  if (ordinal < 0 || ordinal >= count) {
    detail::fail(
        "there is no GPU {}: this process sees {}, numbered from 0; check "
        "CUDA_VISIBLE_DEVICES",
        ordinal, count);
  }
  return device{ordinal};
}

int device::cuda_count() noexcept {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

std::string device::name() const {
  if (!is_cuda()) return "host back end";
  std::array<char, 256> text{};
  detail::check(detail::driver().get_name(text.data(), text.size(), ordinal_), "query the GPU");
  return text.data();
}

}  // namespace vigil
