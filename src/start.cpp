#include <optional>
#include <vigil/detail/program.hpp>

#include "background.hpp"
#include "fail.hpp"
#include "runtime_core.hpp"
#include "set_up.hpp"
#include "settings.hpp"
#include "trace_range.hpp"

namespace vigil::detail {

runtime_handle start_program(device where, const program& code, const options& settings,
                             const overrides& fakes) {
  const trace_range range{"vigil start"};
  if (!__builtin_cpu_supports("avx")) {
    fail("this CPU has no AVX, without which its 16-byte accesses may tear; use a newer one");
  }
  const options checked = checked_options(where, code, settings);
  const auto deadline = deadline_after(checked.setup_timeout);
  // The first launch may wait for running kernels too.
  std::optional<holds_paused> paused;
  if (where.is_cuda()) paused.emplace();

  const auto core = set_up<runtime_core>(where, checked.setup_timeout, where, code, checked, fakes);
  core->begin_serving(deadline);
  return runtime_handle{core};
}

}  // namespace vigil::detail
