#include <fmt/format.h>

#include <ranges>

#include "../methods/baselines.hpp"
#include "../methods/vigil_methods.hpp"
#include "../terminal.hpp"
#include "scenarios.hpp"

namespace bench {
namespace {

/// Keeps the ring full from one thread, and records the mean time of a request.
template <bool ReplyOnly>
void measure_rate(vigil::sampler& round, vigil::device where, unsigned depth) {
  const auto runtime = start_adder<small_payload_bytes>(where, {.depth = depth});
  auto channel = runtime.open_channel();
  AddOne<small_payload_bytes, ReplyOnly> request{};
  std::uint32_t sent = 0;
  std::uint32_t answered = 0;
  bool right = true;
  const auto check = [&](const auto& done) { right &= is_answer(std::span{*done}, answered++); };

  while (round.more()) {
    // Reading the clock takes longer than a request.
    for (int spell = 0; spell < 16; ++spell) {
      for (; channel.in_flight() < depth; ++sent) {
        fill(std::span{request.words}, sent);
        vigil::sampler::check(channel.submit(request) == vigil::status::ok);
      }
      channel.poll(check);
    }
  }
  if (answered > 0) round.record(1e6 * round.elapsed().count() / answered);
  vigil::sampler::check(channel.drain(check) == vigil::status::ok && right && answered == sent);
}

/// The same through `call_all`.
void measure_range_rate(vigil::sampler& round, vigil::device where,
                        const vigil::options& settings) {
  const auto runtime = start_adder<small_payload_bytes>(where, settings);
  auto channel = runtime.open_channel();
  std::uint32_t answered = 0;
  bool right = true;
  const auto request_for = [](std::uint32_t seed) {
    AddOne<small_payload_bytes, true> request;
    fill(std::span{request.words}, seed);
    return request;
  };
  while (round.more()) {
    const auto seeds = std::views::iota(answered, answered + 100'000);
    const vigil::status outcome = channel.call_all(
        seeds | std::views::transform(request_for),
        [&](const auto& done) { right &= is_answer(std::span{*done}, answered++); });
    vigil::sampler::check(outcome == vigil::status::ok && right && answered == seeds.back() + 1);
  }
  if (answered > 0) round.record(1e6 * round.elapsed().count() / answered);
}

}  // namespace

void run_throughput(bench_run& run) {
  subject about{"throughput", small_payload_bytes};
  vigil::contest contest{run.plan(about, 1, std::chrono::milliseconds{50})};
  // A contest knows methods by name alone, so the condition rides along in it.
  const auto add = [&](const char* method, const std::string& condition, auto round) {
    contest.add(fmt::format("{}, {}", method, condition), round);
  };
  for (const unsigned depth : {1, 8, 64, 256, 1024, 4096}) {
    add(vigil_name<true>, fmt::format("depth {}", depth),
        [&, depth](vigil::sampler& round) { measure_rate<true>(round, run.where, depth); });
    add(vigil_name<false>, fmt::format("depth {}", depth),
        [&, depth](vigil::sampler& round) { measure_rate<false>(round, run.where, depth); });
  }
  add("vigil-range", "default depth",
      [&](vigil::sampler& round) { measure_range_rate(round, run.where, {}); });
  for (const unsigned depth : {64, 512, 1024, 4096}) {
    add("vigil-range", fmt::format("depth {}", depth), [&, depth](vigil::sampler& round) {
      measure_range_rate(round, run.where, {.depth = depth});
    });
  }
  for (const unsigned streams : {1, 12}) {
    if (!run.where.is_cuda()) break;
    add("launch", streams == 1 ? "1 stream" : fmt::format("{} streams", streams),
        [&, streams](vigil::sampler& round) { measure_launch_rate(round, run.where, streams); });
  }

  std::vector<vigil::latency> rates = contest.run();
  say(fmt::format("\nthroughput: {} bytes each way from one thread\n{:<26} {:>16} {:>7}\n",
                  about.payload_bytes, "", "million a second", "spread"));
  for (vigil::latency& rate : rates) {
    say(fmt::format("{:<26} {:16.2f} {:6.1f}%\n", rate.method, 1 / rate.p50_us, 100 * rate.spread));
    const std::size_t comma = rate.method.find(", ");
    about.condition = rate.method.substr(comma + 2);
    rate.method.resize(comma);
    run.document["results"].push_back(rate_result(about, rate));
  }
}

}  // namespace bench
