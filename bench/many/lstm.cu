#include <vigil/state_access.hpp>

#include "../../samples/workloads/lstm/cpu.hpp"
#include "../../samples/workloads/lstm/streams.hpp"
#include "../wide/sequences.hpp"
#include "methods.cuh"
#include "open_loop.hpp"

namespace bench {
namespace {

using Model = lstm::SampleModel;
using Tick = lstm::Tick<Model>;
using Streams = lstm::Streams<Model, 10>;
using Reset = vigil::reset_stream<Streams::stream_state>;
using stream_engine = vigil_engine<Tick, Reset>;

/// The reference is slow, so the streams share a few sequences. Neighbours have different ones.
struct Ticks : Sequences<Model> {
  using request = Tick;
  static constexpr unsigned sequences = 3;
  unsigned steps;

  Ticks(vigil::device where, unsigned length)
      : Sequences(where, sequences, length), steps(length) {}

  [[nodiscard]] bool begins_anew(std::size_t step) const { return step % steps == 0; }
  [[nodiscard]] std::size_t key_at(std::size_t step, unsigned stream) const {
    return stream % sequences * steps + step % steps;
  }
  [[nodiscard]] Tick request_at(std::size_t step, unsigned stream) const {
    return {stream, inputs[key_at(step, stream)].input};
  }
};

class cpu_stream_engine {
 public:
  cpu_stream_engine(const Model& model, unsigned streams, sample::thread_split split)
      : model_(&model), streams_(streams), network_(streams, split) {}

  void reset_streams() {
    for (unsigned stream = 0; stream < streams_; ++stream) network_.reset(stream);
  }
  void prepare() {}
  void begin(std::span<const Tick> ticks, std::span<float> answers) {
    network_.step(*model_, ticks, answers);
    answered_ = ticks.size();
  }
  [[nodiscard]] std::size_t answered() const { return answered_; }

 private:
  const Model* model_;
  unsigned streams_;
  lstm::CpuStreams<Model> network_;
  std::size_t answered_ = 0;
};

/// What the methods for a tick of all and for random ticks have in common.
class stream_methods {
 public:
  stream_methods(vigil::device where, unsigned steps)
      : where_(where), problem_(std::make_shared<const Ticks>(where, steps)) {
    settings_ = vigil_settings(where, Ticks::name(), [&](vigil::options options) {
      options.streams = 1;
      start(options);
    });
  }

  [[nodiscard]] workload ticks_of_all(unsigned streams) const {
    workload work{Ticks::name(), sizeof(Tick), {}};
    add_vigil_bursts<stream_engine>(
        work, problem_, settings_,
        [*this](const vigil::options& options) { return start(options); }, streams, streams);
    for_each_graph_engine(streams, streams, [&](const auto& make) {
      add_bursts(work, "graph", problem_, streams, make);
    });
    for_each_cpu_engine(
        streams, [&](const auto& make) { add_bursts(work, "cpu", problem_, streams, make); });
    return work;
  }

  /// With several lanes, a graph's launches overlap, and a tick that waits holds up fewer others.
  [[nodiscard]] std::vector<method_variant> random_ticks(offered_load load) const {
    std::vector<method_variant> variants;
    const auto add_batching = [&](const char* method, unsigned lanes, const auto& make_engine) {
      variants.push_back(open_loop(method, load, [=] {
        std::vector<batching_lane<typename decltype(make_engine())::element_type, Tick>> made;
        made.reserve(lanes);
        for (unsigned i = 0; i < lanes; ++i) made.emplace_back(make_engine(), load.streams);
        return made;
      }));
    };
    for (const vigil_setting& setting : settings_) {
      for (const unsigned lanes : {4, 16}) {
        variants.push_back(open_loop(setting.method, load, [*this, setting, lanes, load] {
          return open_channels(setting.options, lanes, load.streams);
        }));
      }
    }
    for (const unsigned lanes : {1, 4}) {
      for_each_graph_engine((load.streams + lanes - 1) / lanes, load.streams,
                            [&](const auto& make) { add_batching("graph", lanes, make); });
    }
    for_each_cpu_engine(load.streams, [&](const auto& make) { add_batching("cpu", 1, make); });
    return variants;
  }

 private:
  [[nodiscard]] vigil::view<const Model> model() const { return problem_->on_device.view(); }

  // NOLINTNEXTLINE(modernize-use-nodiscard): it is also called only to see whether it throws.
  std::shared_ptr<stream_engine::server> start(const vigil::options& options) const {
    return std::make_shared<stream_engine::server>(
        vigil::start<Tick, Reset>(where_, vigil::with_state_access{Streams{model()}}, options));
  }

  [[nodiscard]] std::vector<submitting_lane<stream_engine>> open_channels(vigil::options options,
                                                                          unsigned channels,
                                                                          unsigned streams) const {
    options.channels = channels;
    options.streams = streams;
    const auto runtime = start(options);
    std::vector<submitting_lane<stream_engine>> lanes;
    lanes.reserve(channels);
    for (unsigned i = 0; i < channels; ++i)
      lanes.emplace_back(std::make_unique<stream_engine>(runtime, streams));
    return lanes;
  }

  /// A GPU has room for few clusters of 10 blocks, so a graph also tries smaller teams.
  template <class Add>
  void for_each_graph_engine(unsigned capacity, unsigned streams, Add add) const {
    for_each_graph<Tick>(where_, Streams{model()}, capacity, streams, add);
    for_each_graph<Tick>(where_, lstm::Streams<Model, 5>{model()}, capacity, streams, add);
  }

  template <class Add>
  void for_each_cpu_engine(unsigned streams, Add add) const {
    for (const sample::thread_split split : sample::thread_splits()) {
      add([problem = problem_, streams, split] {
        return std::make_unique<cpu_stream_engine>(problem->model[0], streams, split);
      });
    }
  }

  /// Every variant gets the same series of schedules.
  template <class MakeLanes>
  [[nodiscard]] method_variant open_loop(const std::string& method, offered_load load,
                                         const MakeLanes& make_lanes) const {
    return {method, [problem = problem_, load, make_lanes,
                     random = std::mt19937{1}](vigil::sampler& round) mutable {
              const std::vector<due_tick> schedule = random_schedule(load, problem->steps, random);
              auto lanes = make_lanes();
              measure_open_loop(round, *problem, schedule, lanes);
            }};
  }

  vigil::device where_;
  std::shared_ptr<const Ticks> problem_;
  std::vector<vigil_setting> settings_;
};

}  // namespace

lstm_streams make_lstm_streams(vigil::device where, unsigned steps) {
  const stream_methods methods{where, steps};
  return {[methods](unsigned streams) { return methods.ticks_of_all(streams); },
          [methods](offered_load load) { return methods.random_ticks(load); }};
}

}  // namespace bench
