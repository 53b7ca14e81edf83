#pragma once

#include <ranges>
#include <span>
#include <vigil/measure.hpp>
#include <vigil/vigil.hpp>

namespace bench {

/// An engine that is one channel of a runtime. `Reset` is the request that resets a stream, if any.
template <class Request, class... Reset>
class vigil_engine {
 public:
  using server = vigil::runtime<Request, Reset...>;

  vigil_engine(std::shared_ptr<server> runtime, unsigned streams)
      : runtime_(std::move(runtime)), streams_(streams) {}

  void reset_streams() { (reset_each<Reset>(), ...); }
  void prepare() {}

  void begin(std::span<const Request> requests, std::span<typename Request::response> answers) {
    answered_ = 0;
    expect_ok(channel_.call_all(requests, [&](const auto& done) { answers[answered_++] = *done; }));
  }
  [[nodiscard]] std::size_t answered() const { return answered_; }

  /// Returns false if the channel has no room for it yet.
  bool submit(const Request& request, std::uint64_t tag) {
    const vigil::status sent = channel_.submit(request, tag);
    if (sent != vigil::status::full) expect_ok(sent);
    return sent == vigil::status::ok;
  }

  /// Calls `take(tag, answer)` for the submitted requests that have been answered.
  template <class Take>
  void poll(Take take) {
    channel_.poll(
        vigil::overloaded{[&](const vigil::completion<Request>& done) { take(done.tag(), *done); },
                          [](const auto& /*reset*/) {}});
  }

 private:
  static void expect_ok(vigil::status ending) {
    if (ending != vigil::status::ok)
      throw std::runtime_error{"a request ended as " + std::string{vigil::to_string(ending)}};
  }

  template <class Kind>
  void reset_each() {
    const auto reset = [](unsigned stream) { return Kind{stream}; };
    expect_ok(channel_.call_all(std::views::iota(0U, streams_) | std::views::transform(reset),
                                [](const auto& /*done*/) {}));
  }

  std::shared_ptr<server> runtime_;
  vigil::channel<Request, Reset...> channel_ = runtime_->open_channel();
  unsigned streams_;
  std::size_t answered_ = 0;
};

}  // namespace bench
