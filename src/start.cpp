#include <future>
#include <utility>
#include <vigil/detail/program.hpp>

#include "background.hpp"
#include "fail.hpp"
#include "runtime_core.hpp"
#include "settings.hpp"
#include "trace_range.hpp"

namespace vigil::detail {

runtime_handle start_program(device where, program code, const options& settings,
                             const overrides& fakes) {
  const trace_range range{"vigil start"};
  if (!__builtin_cpu_supports("avx")) {
    fail("this CPU has no AVX, without which its 16-byte accesses may tear; use a newer one");
  }
  const options checked = checked_options(where, code, settings);
  const auto deadline = deadline_after(checked.setup_timeout);
  // Shared with the set-up, which may still need it after a timeout.
  const auto paused = where.is_cuda() ? std::make_shared<holds_paused>() : nullptr;

  // Loading a kernel waits for those that are running, so it happens where it can be left behind.
  auto set_up = std::make_shared<std::packaged_task<std::shared_ptr<runtime_core>()>>(
      [=, code = std::move(code)] {
        return std::make_shared<runtime_core>(where, code, checked, fakes);
      });
  auto pending = set_up->get_future();
  std::thread worker = start_background("vigil-start", [set_up, paused] { (*set_up)(); });
  if (pending.wait_until(deadline) == std::future_status::timeout) {
    worker.detach();
    fail(
        "set-up did not finish within options::setup_timeout, as other work keeps the GPU or its "
        "driver busy; start before that work, or allow more time");
  }
  worker.join();

  const std::shared_ptr<runtime_core> core = pending.get();
  core->begin_serving(deadline);
  return runtime_handle{core};
}

}  // namespace vigil::detail
