#pragma once

#include <ranges>
#include <vigil/start.hpp>

#include "fused_launch.cuh"
#include "workload.hpp"

// The methods of a `Problem`, which has a `request` type, its `inputs`, and `is_right(index,
// response)`. Inputs of a handler with `Reset` are a sequence that begins with that request.
namespace bench {

template <class Problem>
class problem_caller : public wide_caller {
 public:
  explicit problem_caller(std::shared_ptr<const Problem> problem) : problem_(std::move(problem)) {}

  [[nodiscard]] bool was_right(std::size_t index) const final {
    return problem_->is_right(index % problem_->inputs.size(), answer_);
  }

 protected:
  [[nodiscard]] const typename Problem::request& input(std::size_t index) const {
    return problem_->inputs[index % problem_->inputs.size()];
  }
  [[nodiscard]] bool is_first(std::size_t index) const {
    return index % problem_->inputs.size() == 0;
  }

  std::shared_ptr<const Problem> problem_;
  typename Problem::request::response answer_{};
};

template <class Problem, class... Reset>
class vigil_caller final : public problem_caller<Problem> {
 public:
  using server = vigil::runtime<typename Problem::request, Reset...>;

  vigil_caller(std::shared_ptr<const Problem> problem, std::shared_ptr<server> runtime)
      : problem_caller<Problem>(std::move(problem)), runtime_(std::move(runtime)) {}

  void before(std::size_t index) override {
    if (this->is_first(index)) (channel_.call(Reset{}).value(), ...);
  }
  void call(std::size_t index) override { this->answer_ = *channel_.call(this->input(index)); }
  bool pipeline(std::size_t count) override {
    const auto input = [this](std::size_t index) { return this->input(index); };
    std::size_t answered = 0;
    bool right = true;
    const vigil::status ending =
        channel_.call_all(std::views::iota(std::size_t{0}, count) | std::views::transform(input),
                          [&](const auto& done) {
                            this->answer_ = *done;
                            right &= this->was_right(answered++);
                          });
    return ending == vigil::status::ok && right && answered == count;
  }
  [[nodiscard]] vigil::stats stats() const override { return runtime_->stats(); }

 private:
  std::shared_ptr<server> runtime_;
  vigil::channel<typename Problem::request, Reset...> channel_ = runtime_->open_channel();
};

template <class Problem, class Handler, class... Reset>
class launch_caller final : public problem_caller<Problem> {
 public:
  launch_caller(std::shared_ptr<const Problem> problem, vigil::device gpu, const Handler& handler,
                launch_style style)
      : problem_caller<Problem>(std::move(problem)), launches_(gpu, handler, style) {}

  void before(std::size_t index) override {
    launches_.clear_reply();
    if (this->is_first(index)) (launches_.run(Reset{}), ...);
  }
  void call(std::size_t index) override { this->answer_ = launches_.call(this->input(index)); }

 private:
  fused_launch<Handler, typename Problem::request, Reset...> launches_;
};

/// Each client has a channel of one runtime, which otherwise has these `options`.
template <class... Reset, class Problem, class Handler>
void add_vigil(workload& work, vigil::device where, std::shared_ptr<const Problem> problem,
               const Handler& handler, const std::string& name = "vigil",
               const vigil::options& options = {}) {
  using caller = vigil_caller<Problem, Reset...>;
  work.methods.push_back(
      {name, [=](unsigned clients) {
         vigil::options with_channels = options;
         with_channels.channels = clients;
         const auto runtime = std::make_shared<typename caller::server>(
             vigil::start<typename Problem::request, Reset...>(where, handler, with_channels));
         return method_of("", [&] { return std::make_unique<caller>(problem, runtime); })
             .set_up(clients);
       }});
}

template <class... Reset, class Problem, class Handler>
void add_launches(workload& work, vigil::device where,
                  const std::shared_ptr<const Problem>& problem, const Handler& handler) {
  if (!where.is_cuda()) return;
  for (const launch_style style :
       {launch_style::direct, launch_style::graph, launch_style::graph_from_memory}) {
    work.methods.push_back(method_of(style == launch_style::direct ? "launch-flag" : "graph", [=] {
      return std::make_unique<launch_caller<Problem, Handler, Reset...>>(problem, where, handler,
                                                                         style);
    }));
  }
}

}  // namespace bench
