#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>
#include <vigil/detail/crew.hpp>

#include "backend.hpp"
#include "background.hpp"
#include "fail.hpp"

namespace vigil::detail {
namespace {

/// A thread for each channel stands in for its block, and serves one lease after another.
class host_backend final : public backend {
 public:
  host_backend(const program& code, unsigned channels) : code_(code), finished_(channels) {}

  ~host_backend() override {
    {
      const std::scoped_lock lock{mutex_};
      closing_ = true;
    }
    launched_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void launch(const lease_plan& plan) override {
    while (threads_.size() < finished_.size()) {
      const auto channel = static_cast<std::uint32_t>(threads_.size());
      threads_.push_back(start_background("vigil-host", [this, channel] { serve(channel); }));
    }
    const std::scoped_lock lock{mutex_};
    newest_ = plan;
    launched_.notify_all();
  }

  activity query() override {
    const std::scoped_lock lock{mutex_};
    return {std::ranges::min(finished_) < newest_.number, fault_};
  }

 private:
  static constexpr std::uint64_t dead = ~std::uint64_t{0};

  void serve(std::uint32_t channel) {
    crew team;
    std::unique_lock lock{mutex_};
    for (std::uint64_t& finished = finished_[channel];;) {
      launched_.wait(lock, [&] { return closing_ || finished < newest_.number; });
      if (closing_) return;
      lease_plan plan = newest_;
      plan.number = finished + 1;

      lock.unlock();
      const std::string fault = serve_lease(plan, channel, team);
      lock.lock();
      finished = fault.empty() ? plan.number : dead;
      if (fault_.empty()) fault_ = fault;
    }
  }

  std::string serve_lease(const lease_plan& plan, std::uint32_t channel, crew& team) const {
    try {
      code_.serve_on_host(plan, code_.handler.storage.get(), channel, team);
      return {};
    } catch (const std::exception& thrown) {
      return fmt::format("a handler threw \"{}\"; report errors with team.fail", thrown.what());
    } catch (...) {
      return "a handler threw; report errors with team.fail";
    }
  }

  const program& code_;
  std::mutex mutex_;
  std::condition_variable launched_;
  lease_plan newest_{};
  std::vector<std::uint64_t> finished_;
  std::string fault_;
  bool closing_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace

std::unique_ptr<backend> make_host_backend(const program& code, unsigned channels) {
  if (code.serve_on_host == nullptr) {
    fail(
        "this handler does not run on the host back end; mark its operator() VIGIL_HOST_DEVICE "
        "and add `static constexpr bool runs_on_host = true;`, or use vigil::device::cuda()");
  }
  return std::make_unique<host_backend>(code, channels);
}

}  // namespace vigil::detail
