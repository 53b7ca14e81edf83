// The part of `neighbours` that is about the worst request while something happens once.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <thread>

#include "../methods/cuda_support.hpp"
#include "../methods/keeper_stall.hpp"
#include "../methods/stall_handlers.hpp"
#include "../methods/vigil_methods.hpp"
#include "../terminal.hpp"
#include "scenarios.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;
using steady = std::chrono::steady_clock;
using bytes = vigil::buffer<std::byte>;

double microseconds_of(const std::function<void()>& work) {
  const steady::time_point began = steady::now();
  work();
  return std::chrono::duration<double, std::micro>{steady::now() - began}.count();
}

class stall_rows {
 public:
  explicit stall_rows(bench_run& run) : run_(run) {}

  using event = std::function<void(const napping_adder&)>;

  /// One thread calls until the event has ended. `after` is not timed, but the runtime still
  /// serves.
  void during(const std::string& name, const event& happen, const vigil::options& settings = {},
              const std::function<void()>& after = {}, bool also_wide = true) {
    measure(name, 1, also_wide, 1 << 20, 1min, [&](vigil::sampler& round, bool wide) {
      const napping_adder server = start_napping_adder(run_.where, wide, settings);
      auto channel = server.open_channel();
      std::atomic<bool> ended{false};
      auto meanwhile = std::async(std::launch::async, [&] {
        const std::shared_ptr<void> at_exit{nullptr, [&](void*) { ended = true; }};
        check(cudaSetDevice(run_.where.ordinal()));
        std::this_thread::sleep_for(10ms);
        happen(server);
        std::this_thread::sleep_for(5ms);
      });
      AddOne<small_payload_bytes, true> request{};
      for (std::uint32_t seed = 1; !ended && round.more(); ++seed) {
        fill(std::span{request.words}, seed);
        const auto reply = round.time([&] { return channel.call(request); });
        vigil::sampler::check(is_answer(std::span{*reply}, seed));
      }
      meanwhile.get();
      if (after) after();
    });
  }

  void crowd(unsigned threads) {
    measure("more threads than cores", threads, true, 20'000, 150ms,
            [&](vigil::sampler& round, bool wide) {
              const napping_adder server = start_napping_adder(run_.where, wide, {.channels = 4});
              round.in_threads(threads,
                               [&](vigil::sampler& own) { measure_calls<true>(own, server); });
            });
  }

  void after_parking() {
    measure(
        "after parking", 1, true, 20, 1s,
        [&](vigil::sampler& round, bool wide) {
          const napping_adder server = start_napping_adder(run_.where, wide, {.park_after = 1ms});
          auto channel = server.open_channel();
          measure_calls<true>(round, channel);
        },
        8ms);
  }

 private:
  void measure(const std::string& name, unsigned clients, bool also_wide, std::size_t samples,
               std::chrono::milliseconds time,
               const std::function<void(vigil::sampler&, bool)>& body,
               std::chrono::nanoseconds min_pause = {}) {
    if (interrupted) return;
    const subject about{"neighbours", small_payload_bytes, clients, name};
    vigil::sampling plan = run_.plan(about, samples, time);
    plan.rounds = std::min(plan.rounds, 2U);
    plan.min_pause = min_pause;
    if (clients > 1) plan.max_pause = {};
    vigil::contest contest{plan};
    contest.add("vigil", [&](vigil::sampler& round) { body(round, false); });
    if (also_wide) contest.add("vigil-wide", [&](vigil::sampler& round) { body(round, true); });
    for (const vigil::latency& method : run_.report(contest.run(), about)) {
      if (clients == 1) continue;
      run_.latest(method.method)["achieved_per_s"] = method.samples_per_s;
      say(fmt::format("{} answers {:.0f} a second.\n", method.method, method.samples_per_s));
    }
  }

  bench_run& run_;
};

void free_beside_long_kernel(vigil::device gpu) {
  const stream queue;
  std::array buffers{bytes::on_device(gpu, 64 << 20), bytes::mapped(gpu, 64 << 20)};
  launch_nap(300ms, queue.get());
  buffers = {};
}

void use_large_buffers(vigil::device gpu) {
  {
    const bytes mapped = bytes::mapped(gpu, 1 << 30);
    bytes::on_device(gpu, mapped.size()).upload(mapped.span());
  }
  vigil::sampler::check(vigil::wait_until_freed(1min));
}

void measure_busy_streams(bench_run& run, stall_rows& rows, bool await_successor) {
  const std::vector<stream> queues(12);
  double longest_us = 0;
  const auto chains = [&](const napping_adder&) {
    longest_us = std::max(longest_us, microseconds_of([&] {
                            for (int link = 0; link < 5; ++link) {
                              for (const stream& queue : queues) launch_nap(10ms, queue.get());
                            }
                            for (const stream& queue : queues) queue.synchronize();
                          }));
  };
  double sync_us = 0;
  rows.during(await_successor ? "12 busy streams, await_successor" : "12 busy streams", chains,
              {.await_successor = await_successor}, [&] {
                sync_us =
                    std::max(sync_us, microseconds_of([] { check(cudaDeviceSynchronize()); }));
              });
  if (interrupted) return;
  run.latest("vigil").update({{"streams_us", longest_us}, {"then_sync_us", sync_us}});
  say(fmt::format(
      "The streams take up to {:.0f} ms, and a cudaDeviceSynchronize after them {:.1f}.\n",
      longest_us / 1e3, sync_us / 1e3));
}

void measure_upload(bench_run& run) {
  const subject about{"neighbours", 64 << 20, 1, "upload from pageable memory"};
  const std::vector<std::byte> source(about.payload_bytes, std::byte{1});
  bytes target = bytes::on_device(run.where, source.size());
  vigil::contest contest{run.plan(about, 3, 1s)};
  contest.add("vigil", [&](vigil::sampler& round) {
    while (round.more()) round.time([&] { target.upload(source); });
  });
  contest.add("cudaMemcpy", [&](vigil::sampler& round) {
    while (round.more()) {
      round.time([&] {
        check(
            cudaMemcpy(target.view().data(), source.data(), source.size(), cudaMemcpyHostToDevice));
        check(cudaStreamSynchronize(nullptr));
      });
    }
  });
  run.report(contest.run(), about);
}

}  // namespace

void measure_stalls(bench_run& run) {
  const vigil::device gpu = run.where;
  launch_nap(0ns, nullptr);  // Loading a kernel would stall requests too.
  stall_rows rows{run};
  rows.during("buffers freed beside a long kernel", [=](auto&) { free_beside_long_kernel(gpu); });
  rows.during("buffers of 1 GiB", [=](auto&) { use_large_buffers(gpu); });
  // A wide handler serves one request at a time.
  rows.during(
      "a slow handler on another channel",
      [](const napping_adder& server) { server.call(Nap{38'000'000}).value(); }, {}, {}, false);
  rows.during("a keeper without a CPU", [](auto&) {
    const keeper_stall stall;
    std::this_thread::sleep_for(50ms);
  });
  rows.crowd(200);
  for (const bool await_successor : {false, true}) measure_busy_streams(run, rows, await_successor);
  void* pinned = nullptr;
  rows.during(
      "pinning 256 MiB", [&](auto&) { check(cudaMallocHost(&pinned, 256 << 20)); }, {},
      [&] { check(cudaFreeHost(pinned)); });
  rows.after_parking();
  if (!interrupted) measure_upload(run);
}

}  // namespace bench
