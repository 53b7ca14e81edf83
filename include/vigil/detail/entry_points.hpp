#pragma once

#include <vigil/detail/protocol/descriptor.hpp>
#include <vigil/detail/runtime_handle.hpp>
#include <vigil/device.hpp>
#include <vigil/launcher.hpp>
#include <vigil/options.hpp>

// How a handler's file hands its kernels to the library, which copies all that it keeps.
namespace vigil::detail {

struct handler_ref {
  const kernel_descriptor& code;
  const void* object;
  const void* initial_state;
  const void* initial_stream_state;
};

/// Conditions that tests cannot bring about otherwise.
struct overrides {
  std::uint64_t first_sequence = 0;
  bool display_watchdog = false;
};

VIGIL_DETAIL_API runtime_handle start_runtime(const handler_ref& handler, device where,
                                              const options& settings, const overrides& fakes);
VIGIL_DETAIL_API std::shared_ptr<launcher_core> start_launcher(const handler_ref& handler,
                                                               device where,
                                                               const options& settings);

}  // namespace vigil::detail
