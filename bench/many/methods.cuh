#pragma once

#include "../terminal.hpp"
#include "batched_launch.cuh"
#include "burst_caller.hpp"
#include "vigil_engine.hpp"
#include "workloads.hpp"

namespace bench {

/// The default options, and as a method of its own more replicas, if `start(options)` accepts them.
template <class Start>
std::vector<vigil_setting> vigil_settings(vigil::device where, const std::string& name,
                                          const Start& start) {
  std::vector<vigil_setting> settings{{"vigil", {}}};
  // The host back end runs one team, whatever the option says.
  if (!where.is_cuda()) return settings;
  const vigil_setting more{"vigil-7-replicas", {.replicas = 7}};
  try {
    start(more.options);
    settings.push_back(more);
  } catch (const vigil::error& refusal) {
    say("\n" + name + " is measured without " + more.method + ": " + refusal.what() + "\n");
  }
  return settings;
}

/// Adds Vigil's methods for bursts of that size. `start(options)` returns a shared runtime.
template <class Engine, class Problem, class Start>
void add_vigil_bursts(workload& work, const std::shared_ptr<const Problem>& problem,
                      const std::vector<vigil_setting>& settings, const Start& start, unsigned size,
                      std::optional<unsigned> streams) {
  for (const vigil_setting& setting : settings) {
    const auto set_up = [=](unsigned clients) {
      vigil::options options = setting.options;
      options.channels = clients;
      options.streams = streams;
      const auto runtime = start(options);
      const auto make_caller = [&] {
        return make_burst_caller(problem, std::make_unique<Engine>(runtime, streams.value_or(0)),
                                 size);
      };
      return method_of("", make_caller).set_up(clients);
    };
    work.methods.push_back({setting.method, set_up});
  }
}

/// Calls `add(make_engine)` for each way in which a graph can run that handler.
template <class Request, class Handler, class Add>
void for_each_graph(vigil::device where, const Handler& handler, unsigned capacity,
                    unsigned streams, Add add) {
  using engine = batched_launch<Handler, Request>;
  if (!where.is_cuda()) return;
  if (!engine::is_supported()) {
    return say("\nThis GPU cannot run graph on clusters of " +
               std::to_string(Handler::grid_blocks) + " blocks.\n");
  }
  for (const launch_shape shape : launch_shapes(capacity)) {
    if (shape.per_team > Handler::max_batch) continue;
    add([=] { return std::make_unique<engine>(where, handler, shape, capacity, streams); });
  }
}

/// Adds a method in which each client has an engine of its own.
template <class Problem, class MakeEngine>
void add_bursts(workload& work, const char* method, const std::shared_ptr<const Problem>& problem,
                unsigned size, const MakeEngine& make_engine) {
  work.methods.push_back(
      method_of(method, [=] { return make_burst_caller(problem, make_engine(), size); }));
}

}  // namespace bench
