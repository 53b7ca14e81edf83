#pragma once

#include <cmath>
#include <vigil/host_device.hpp>

namespace lstm {

VIGIL_HOST_DEVICE inline float sigmoid(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, 1 + __expf(-x));
#else
  return 1 / (1 + expf(-x));
#endif
}

VIGIL_HOST_DEVICE inline float tanh(float x) { return 2 * sigmoid(2 * x) - 1; }

}  // namespace lstm
