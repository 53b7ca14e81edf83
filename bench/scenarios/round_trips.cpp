// The scenarios that time one request at a time on an otherwise idle GPU.

#include <fmt/format.h>
#include <vigil/vigil.h>

#include <atomic>
#include <memory>
#include <vector>

#include "../methods/baselines.hpp"
#include "../methods/vigil_methods.hpp"
#include "../terminal.hpp"
#include "scenarios.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

constexpr unsigned most_clients = 8;

void report_handler_time(bench_run& run, const subject& about) {
  vigil::handler_clock inner_clock{run.where};
  const auto runtime = start_timed_adder(run.where, inner_clock);
  vigil::sampler round{run.plan(about, 5000, 100ms)};
  measure_calls<true>(round, runtime);
  const vigil::handler_time inside = inner_clock.read(runtime.stats());
  say(fmt::format("Inside the handler: {}.\n", to_string(inside)));
  run.latest("vigil").update(
      {{"handler_sum_us", inside.sum_us}, {"handler_max_us", inside.max_us}});
}

void measure_calls_from_c(vigil::sampler& round, vigil::device where) {
  const std::unique_ptr<vigil_runtime, decltype(&vigil_runtime_destroy)> runtime{
      start_adder<small_payload_bytes>(where).c_handle(), vigil_runtime_destroy};
  vigil_channel* opened = nullptr;
  if (vigil_channel_open(runtime.get(), &opened) != VIGIL_OK)
    throw vigil::error{vigil_last_error()};
  const std::unique_ptr<vigil_channel, decltype(&vigil_channel_destroy)> channel{
      opened, vigil_channel_destroy};
  AddOne<small_payload_bytes, true> request{};
  decltype(request)::response reply{};
  for (std::uint32_t seed = 1; round.more(); ++seed) {
    fill(std::span{request.words}, seed);
    const vigil_status ending = round.time([&] {
      return vigil_channel_call(opened, 0, &request, sizeof request, &reply, sizeof reply,
                                VIGIL_DEFAULT_TIMEOUT);
    });
    vigil::sampler::check(ending == VIGIL_OK && is_answer(std::span{reply}, seed));
  }
}

template <bool ReplyOnly>
void add_pooled_calls(vigil::contest& contest, vigil::device where, unsigned clients) {
  contest.add(vigil_name<ReplyOnly>, [=](vigil::sampler& round) {
    const auto runtime = start_adder<small_payload_bytes>(where, {.channels = most_clients});
    round.in_threads(clients, [&](vigil::sampler& own) { measure_calls<ReplyOnly>(own, runtime); });
  });
}

}  // namespace

void run_latency(bench_run& run) {
  const subject about{"latency", small_payload_bytes};
  vigil::contest contest{run.plan(about, 20'000, 150ms)};
  add_vigil(contest, run.where, about.payload_bytes);
  const auto add_team = [&](const char* name, adder<small_payload_bytes> (*start)(vigil::device)) {
    contest.add(name, [&run, start](vigil::sampler& round) {
      const auto runtime = start(run.where);
      auto channel = runtime.open_channel();
      measure_calls<true>(round, channel);
    });
  };
  add_team("vigil-warp", start_warp_adder);
  add_team("vigil-block", start_block_adder);
  contest.add("vigil-c", [&](vigil::sampler& round) { measure_calls_from_c(round, run.where); });
  if (run.where.is_cuda()) {
    add_pings(contest, run.where);
    add_textbook(contest, run.where, about.payload_bytes);
    add_launches(contest, run.where, about.payload_bytes);
  }
  for (const vigil::latency& method : run.report(contest.run(), about)) {
    run.latest(method.method)["tail"] = method.tail;
  }
  if (run.where.is_cuda()) say("floor and ping carry one word and do no work.\n");
  if (!interrupted) report_handler_time(run, about);
}

void run_sizes(bench_run& run) {
  for (const std::size_t bytes :
       {4, 48, 256, 1 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20}) {
    const subject about{"sizes", bytes};
    vigil::contest contest{run.plan(about, 2000, bytes < (256 << 10) ? 25ms : 75ms)};
    add_vigil(contest, run.where, bytes);
    if (run.where.is_cuda()) {
      add_textbook(contest, run.where, bytes);
      add_launches(contest, run.where, bytes);
    }
    run.report(contest.run(), about);
  }
}

void run_clients(bench_run& run) {
  for (unsigned clients = 1; clients <= most_clients; clients *= 2) {
    const subject about{"clients", small_payload_bytes, clients};
    vigil::contest contest{run.plan(about, 20'000, 40ms)};
    add_pooled_calls<true>(contest, run.where, clients);
    add_pooled_calls<false>(contest, run.where, clients);
    if (run.where.is_cuda()) {
      contest.add("launch", [&](vigil::sampler& round) {
        std::vector<vigil::contest::round> launches(clients);
        for (auto& launch : launches) launch = prepare_launch(run.where, about.payload_bytes);
        std::atomic<unsigned> taken{0};
        round.in_threads(clients, [&](vigil::sampler& own) { launches[taken++](own); });
      });
    }
    run.report(contest.run(), about);
  }
}

void run_load(bench_run& run) {
  for (const int per_second : {100, 1000, 10'000, 50'000, 100'000, 250'000, 500'000, 1'000'000}) {
    const subject about{"load", small_payload_bytes, 1, fmt::format("{} due a second", per_second)};
    vigil::sampling plan = run.plan(about, 20'000, per_second == 100 ? 100ms : 20ms);
    plan.interval = std::chrono::nanoseconds{1s} / per_second;
    vigil::contest contest{plan};
    add_vigil(contest, run.where, about.payload_bytes);
    if (run.where.is_cuda()) add_launches(contest, run.where, about.payload_bytes);
    run.report_under_load(contest.run(), about, per_second);
  }
}

}  // namespace bench
