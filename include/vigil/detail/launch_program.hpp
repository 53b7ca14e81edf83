#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>
#include <vigil/detail/program.hpp>
#include <vigil/launcher.hpp>

namespace vigil::detail {

struct launch_plan {
  const std::uint64_t* control;
  cell* reply;
  void* state;
  void* grid_memory;
};

/// Serves one request type. It takes a `launch_plan`, the handler and the request.
struct one_shot {
  const void* kernel;
  std::uint32_t threads;
  bool on_grid;
  std::size_t request_bytes;
};

std::shared_ptr<launch_pad> make_launch_pad(device where, const program& code,
                                            const std::vector<one_shot>& kernels,
                                            const options& settings);

}  // namespace vigil::detail
