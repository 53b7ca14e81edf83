#include <algorithm>
#include <future>
#include <vigil/measure.hpp>

#include "os/fail.hpp"

namespace vigil {

sampler::sampler(sampling plan, unsigned seed) : plan_(std::move(plan)), random_(seed) {
  // Touched now, so that no page fault lands between two samples that are due.
  samples_.resize(std::min<std::size_t>(plan_.round_samples, 1 << 20));
  samples_.clear();
}

bool sampler::more() {
  ended_ = clock::now();
  if (began_ == clock::time_point{}) began_ = ended_;
  const bool cancelled = plan_.cancelled != nullptr && *plan_.cancelled;
  return !cancelled && samples_.size() < plan_.round_samples && ended_ - began_ < plan_.round_time;
}

sampler::clock::time_point sampler::wait_until_due() {
  using std::chrono::nanoseconds;
  const bool paced = plan_.interval > nanoseconds{};
  const nanoseconds pause{
      std::uniform_int_distribution<nanoseconds::rep>{0, plan_.max_pause.count()}(random_)};
  const clock::time_point due =
      paced ? began_ + plan_.interval * static_cast<nanoseconds::rep>(samples_.size() + 1)
            : clock::now() + plan_.min_pause + pause;
  clock::time_point now = clock::now();
  while (now < due) now = clock::now();
  return paced ? due : now;
}

void sampler::in_threads(unsigned threads, const std::function<void(sampler&)>& body) {
  std::vector<sampler> parts;
  parts.reserve(threads);
  for (unsigned i = 0; i < threads; ++i) parts.emplace_back(plan_, random_());

  std::vector<std::future<void>> running;
  running.reserve(threads);
  // Declared after the threads, so that an exception releases them before it waits for them.
  std::promise<void> go;
  const std::shared_future<void> signal = go.get_future();
  for (sampler& part : parts) {
    running.push_back(std::async(std::launch::async, [&body, &part, signal] {
      signal.get();
      body(part);
    }));
  }
  began_ = clock::now();
  go.set_value();
  for (std::future<void>& thread : running) thread.get();
  ended_ = clock::now();
  for (const sampler& part : parts) {
    samples_.insert(samples_.end(), part.samples_.begin(), part.samples_.end());
  }
}

void sampler::check(bool right) {
  if (!right) detail::fail("an answer was wrong, so its time does not count");
}

}  // namespace vigil
