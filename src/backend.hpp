#pragma once

#include <memory>
#include <string>
#include <vigil/detail/control.hpp>
#include <vigil/detail/program.hpp>

namespace vigil::detail {

struct activity {
  bool running = false;
  std::string fault;  ///< Empty unless a lease has died.
};

/// What runs leases. After construction only the keeper's thread uses it.
class backend {
 public:
  backend() = default;
  backend(const backend&) = delete;
  backend& operator=(const backend&) = delete;
  virtual ~backend() = default;

  /// Queues a lease behind the earlier ones. Throws `vigil::error`.
  virtual void launch(const lease_plan& plan) = 0;
  virtual activity query() = 0;
};

/// Both throw `vigil::error` if the program cannot run there. `code` must outlive the back end.
std::unique_ptr<backend> make_cuda_backend(device gpu, const program& code,
                                           const options& settings);
std::unique_ptr<backend> make_host_backend(const program& code, unsigned channels);

}  // namespace vigil::detail
