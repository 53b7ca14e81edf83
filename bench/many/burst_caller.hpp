#pragma once

#include <array>
#include <bit>
#include <optional>
#include <span>
#include <vigil/detail/client/waiter.hpp>

#include "../wide/workload.hpp"

// An engine answers many requests at once. It has these members:
//   reset_streams()           empties every stream's memory;
//   prepare()                 does what it needs between one burst and the next;
//   begin(requests, answers)  sends a burst, in which no two requests are of one stream;
//   answered()                returns how many answers are there, from the first on.
//
// A problem has the requests of a series of bursts. `request_at(burst, position)` is one of them,
// and `key_at(burst, position)` its index in `inputs`, for `is_right(key, answer)`. The streams are
// reset before each burst for which `begins_anew(burst)`.
namespace bench {

inline constexpr std::chrono::seconds answer_timeout{10};

[[noreturn]] inline void fail_unanswered() {
  throw std::runtime_error{"a request was not answered; run vigil-bench doctor"};
}

/// Each of its calls is one burst.
template <class Problem, class Engine>
class burst_caller final : public wide_caller {
 public:
  burst_caller(std::shared_ptr<const Problem> problem, std::unique_ptr<Engine> engine,
               unsigned size)
      : problem_(std::move(problem)),
        engine_(std::move(engine)),
        requests_(size),
        answers_(size),
        accepted_(problem_->inputs.size()) {}

  void before(std::size_t burst) override {
    engine_->prepare();
    if (problem_->begins_anew(burst)) engine_->reset_streams();
    for (unsigned i = 0; i < requests_.size(); ++i) requests_[i] = problem_->request_at(burst, i);
  }

  void call(std::size_t /*burst*/) override {
    engine_->begin(requests_, answers_);
    vigil::detail::waiter wait{answer_timeout, vigil::wait_policy::spin};
    if (!wait.until([&] { return engine_->answered() == answers_.size(); })) fail_unanswered();
  }

  /// A rate includes this, so an answer that has been right before is only compared with that.
  [[nodiscard]] bool was_right(std::size_t burst) const override {
    for (unsigned i = 0; i < answers_.size(); ++i) {
      const std::size_t key = problem_->key_at(burst, i);
      const auto bytes = std::bit_cast<response_bytes>(answers_[i]);
      if (accepted_[key] == bytes) continue;
      if (!problem_->is_right(key, answers_[i])) return false;
      accepted_[key] = bytes;
    }
    return true;
  }

 private:
  using request = typename Problem::request;
  using response = typename request::response;
  using response_bytes = std::array<unsigned char, sizeof(response)>;

  std::shared_ptr<const Problem> problem_;
  std::unique_ptr<Engine> engine_;
  std::vector<request> requests_;
  std::vector<response> answers_;
  mutable std::vector<std::optional<response_bytes>> accepted_;
};

template <class Problem, class Engine>
std::unique_ptr<wide_caller> make_burst_caller(std::shared_ptr<const Problem> problem,
                                               std::unique_ptr<Engine> engine, unsigned size) {
  return std::make_unique<burst_caller<Problem, Engine>>(std::move(problem), std::move(engine),
                                                         size);
}

}  // namespace bench
