#include <vigil/detail/crew.hpp>

#include "background.hpp"

namespace vigil::detail {
namespace {
/// Unwinds the other ranks once one has thrown.
struct crew_broken {};
}  // namespace

crew::~crew() {
  if (!assistants_.empty() && !broken_) {
    work_ = nullptr;
    barrier_.arrive_and_wait();
  }
  for (std::thread& assistant : assistants_) assistant.join();
}

void crew::run(const job& work) {
  const auto hired = [&] { return static_cast<std::uint32_t>(assistants_.size() + 1); };
  try {
    while (hired() < size) {
      assistants_.push_back(
          start_background("vigil-team", [this, rank = hired()] { assist(rank); }));
    }
    work_ = &work;
    barrier_.arrive_and_wait();
    work(0);
    sync();
  } catch (...) {
    for (std::uint32_t missing = hired(); missing < size; ++missing) give_up();
    give_up();
    for (std::thread& assistant : assistants_) assistant.join();
    assistants_.clear();
    std::rethrow_exception(cause_);
  }
}

void crew::sync() {
  barrier_.arrive_and_wait();
  if (broken_) throw crew_broken{};
}

void crew::assist(std::uint32_t rank) {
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

void crew::give_up() {
  if (!broken_.exchange(true)) cause_ = std::current_exception();
  barrier_.arrive_and_drop();
}

}  // namespace vigil::detail
