#pragma once

#include <pthread.h>

#include <atomic>
#include <barrier>
#include <exception>
#include <vector>
#include <vigil/detail/cpu/team.hpp>

namespace vigil::detail {

/// Its threads start when they are first needed.
class thread_team final : public cpu_team {
 public:
  using cpu_team::cpu_team;
  ~thread_team();

  void run(const job& work) override;
  void sync() override;

 private:
  void run_jobs(std::uint32_t rank);
  void give_up();

  std::barrier<> barrier_{size};
  const job* work_ = nullptr;
  std::atomic<bool> broken_{false};
  std::exception_ptr cause_;
  std::vector<pthread_t> others_;
};

}  // namespace vigil::detail
