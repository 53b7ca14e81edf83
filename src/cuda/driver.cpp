#include "cuda/driver.hpp"

#include "cuda/calls.hpp"

namespace vigil::detail {
namespace {

struct entry_point {
  const char* name;

  template <class Function>
  operator Function*() const {
    void* found = nullptr;
    check(cudaGetDriverEntryPointByVersion(name, &found, 12000, cudaEnableDefault), "use CUDA");
    if (found == nullptr) check(cudaErrorInsufficientDriver, "use CUDA");
    return reinterpret_cast<Function*>(found);
  }
};

}  // namespace

const driver_api& driver() {
  static const driver_api functions{entry_point{"cuCtxGetCurrent"},
                                    entry_point{"cuCtxSetCurrent"},
                                    entry_point{"cuCtxGetDevice"},
                                    entry_point{"cuCtxGetId"},
                                    entry_point{"cuThreadExchangeStreamCaptureMode"},
                                    entry_point{"cuDeviceGetName"},
                                    entry_point{"cuPointerGetAttribute"}};
  return functions;
}

}  // namespace vigil::detail
