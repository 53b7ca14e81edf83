#pragma once

#include <vigil/host_device.hpp>

// Operations for `team::reduce`.
namespace vigil {

struct sum {
  template <class T>
  VIGIL_HOST_DEVICE T operator()(const T& a, const T& b) const {
    return a + b;
  }
};

struct minimum {
  template <class T>
  VIGIL_HOST_DEVICE T operator()(const T& a, const T& b) const {
    return b < a ? b : a;
  }
};

struct maximum {
  template <class T>
  VIGIL_HOST_DEVICE T operator()(const T& a, const T& b) const {
    return a < b ? b : a;
  }
};

}  // namespace vigil
