#pragma once

#include <algorithm>
#include <deque>
#include <random>

#include "burst_caller.hpp"
#include "workloads.hpp"

// Ticks that fall due whether or not the earlier ones have been answered. One thread sends them
// through lanes, each of which has an engine and a fixed part of the streams.
namespace bench {

struct due_tick {
  std::chrono::nanoseconds due;
  unsigned stream;
  unsigned step;  ///< The stream has had this many ticks before.
};

/// A Poisson process. It ends with the round, or when a stream has had all its `steps`.
inline std::vector<due_tick> random_schedule(offered_load load, unsigned steps,
                                             std::mt19937& random) {
  std::exponential_distribution<double> nanoseconds_between{load.per_second * 1e-9};
  std::uniform_int_distribution<unsigned> any_stream{0, load.streams - 1};
  std::vector<unsigned> steps_taken(load.streams);
  std::vector<due_tick> schedule;
  for (double now = 0;; now += nanoseconds_between(random)) {
    const std::chrono::nanoseconds due{std::llround(now)};
    const unsigned stream = any_stream(random);
    if (due >= load.round_time || steps_taken[stream] == steps) return schedule;
    schedule.push_back({due, stream, steps_taken[stream]++});
  }
}

/// The ticks that are due and not yet sent, by their index in the schedule.
using waiting_ticks = std::deque<std::size_t>;

/// Sends each tick as soon as its channel has room.
template <class Engine>
class submitting_lane {
 public:
  explicit submitting_lane(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}

  Engine& engine() { return *engine_; }

  template <class RequestOf>
  void send(waiting_ticks& waiting, RequestOf request_of) {
    while (!waiting.empty() && engine_->submit(request_of(waiting.front()), waiting.front()))
      waiting.pop_front();
  }

  template <class Take>
  void poll(Take take) {
    engine_->poll(take);
  }

 private:
  std::unique_ptr<Engine> engine_;
};

/// Sends whatever is waiting as one burst, once the last one has been answered.
template <class Engine, class Request>
class batching_lane {
 public:
  batching_lane(std::unique_ptr<Engine> engine, unsigned streams)
      : engine_(std::move(engine)), answers_(streams), last_burst_of_(streams) {}

  Engine& engine() { return *engine_; }

  /// A stream's second tick waits for the next burst.
  template <class RequestOf>
  void send(waiting_ticks& waiting, RequestOf request_of) {
    if (taken_ < sent_.size() || waiting.empty()) return;
    ++burst_;
    taken_ = 0;
    sent_.clear();
    requests_.clear();
    held_.clear();
    // Without a limit, a long queue would be searched whole for each burst.
    for (; !waiting.empty() && held_.size() < answers_.size(); waiting.pop_front()) {
      const Request request = request_of(waiting.front());
      if (std::exchange(last_burst_of_[request.symbol], burst_) == burst_) {
        held_.push_back(waiting.front());
      } else {
        sent_.push_back(waiting.front());
        requests_.push_back(request);
      }
    }
    engine_->prepare();
    engine_->begin(requests_, answers_);
    waiting.insert(waiting.begin(), held_.begin(), held_.end());
  }

  template <class Take>
  void poll(Take take) {
    if (taken_ == sent_.size()) return;
    for (const std::size_t end = engine_->answered(); taken_ < end; ++taken_)
      take(sent_[taken_], answers_[taken_]);
  }

 private:
  std::unique_ptr<Engine> engine_;
  std::vector<Request> requests_;
  std::vector<typename Request::response> answers_;
  std::vector<std::size_t> sent_;
  std::vector<std::size_t> held_;
  std::vector<std::size_t> last_burst_of_;
  std::size_t burst_ = 0;
  std::size_t taken_ = 0;
};

template <class Response>
struct timed_answer {
  Response answer;
  std::chrono::nanoseconds latency;
};

/// Sends each tick when it is due, and fills in the `answers`.
template <class Problem, class Lane, class Response>
void play(const Problem& problem, std::span<const due_tick> schedule, std::vector<Lane>& lanes,
          std::vector<timed_answer<Response>>& answers) {
  using clock = std::chrono::steady_clock;
  const auto request_of = [&](std::size_t tick) {
    return problem.request_at(schedule[tick].step, schedule[tick].stream);
  };
  std::vector<waiting_ticks> waiting(lanes.size());
  std::vector<std::size_t> arrived;
  std::size_t next = 0;
  const clock::time_point began = clock::now();
  for (std::size_t answered = 0, lane = 0; answered < schedule.size();
       lane = (lane + 1) % lanes.size()) {
    lanes[lane].poll([&](std::size_t tick, const Response& answer) {
      answers[tick].answer = answer;
      arrived.push_back(tick);
    });
    const std::chrono::nanoseconds now = clock::now() - began;
    if (now > schedule.back().due + answer_timeout) fail_unanswered();
    for (const std::size_t tick : arrived) answers[tick].latency = now - schedule[tick].due;
    answered += arrived.size();
    arrived.clear();

    for (; next < schedule.size() && schedule[next].due <= now; ++next)
      waiting[schedule[next].stream % lanes.size()].push_back(next);
    lanes[lane].send(waiting[lane], request_of);
  }
}

/// Records each tick's latency from when it was due.
template <class Problem, class Lane>
void measure_open_loop(vigil::sampler& round, const Problem& problem,
                       std::span<const due_tick> schedule, std::vector<Lane>& lanes) {
  std::vector<timed_answer<typename Problem::request::response>> answers(schedule.size());
  // A slow first call would hold up all the ticks behind it, in every round.
  play(problem, schedule.first(std::min<std::size_t>(schedule.size(), 32)), lanes, answers);
  for (Lane& lane : lanes) lane.engine().reset_streams();

  // The round's clock runs from one `more` to the other, and gives the rate that was achieved.
  if (!round.more()) return;
  play(problem, schedule, lanes, answers);
  static_cast<void>(round.more());

  for (std::size_t tick = 0; tick < schedule.size(); ++tick) {
    const std::size_t key = problem.key_at(schedule[tick].step, schedule[tick].stream);
    vigil::sampler::check(problem.is_right(key, answers[tick].answer));
    round.record(std::chrono::duration<double, std::micro>{answers[tick].latency}.count());
  }
}

}  // namespace bench
