#include "backend/thread_team.hpp"

#include "os/thread.hpp"

namespace vigil::detail {
namespace {
/// Unwinds the other ranks once one has thrown.
struct team_broken {};
}  // namespace

thread_team::~thread_team() {
  if (!others_.empty() && !broken_) {
    work_ = nullptr;
    barrier_.arrive_and_wait();
  }
  for (const pthread_t other : others_) pthread_join(other, nullptr);
}

void thread_team::run(const job& work) {
  const auto started = [&] { return static_cast<std::uint32_t>(others_.size() + 1); };
  try {
    while (started() < size) {
      others_.push_back(start_thread("vigil-team", [this, rank = started()] { run_jobs(rank); }));
    }
    work_ = &work;
    barrier_.arrive_and_wait();
    work(0);
    sync();
  } catch (...) {
    for (std::uint32_t missing = started(); missing < size; ++missing) give_up();
    give_up();
    for (const pthread_t other : others_) pthread_join(other, nullptr);
    others_.clear();
    std::rethrow_exception(cause_);
  }
}

void thread_team::sync() {
  barrier_.arrive_and_wait();
  if (broken_) throw team_broken{};
}

void thread_team::run_jobs(std::uint32_t rank) {
  try {
    for (;;) {
      barrier_.arrive_and_wait();
      if (work_ == nullptr) return;
      (*work_)(rank);
      sync();
    }
  } catch (...) {
    give_up();
  }
}

void thread_team::give_up() {
  if (!broken_.exchange(true)) cause_ = std::current_exception();
  barrier_.arrive_and_drop();
}

}  // namespace vigil::detail
