#pragma once

#include <array>
#include <cstdint>
#include <vigil/vigil.hpp>

#include "requests.hpp"

// Requests that count the steps of their stream, in batches and alone. A loss, a repeat or a change
// of order shows in the counts.
namespace test {

inline constexpr std::uint32_t first_count = 100;

/// Its size is no multiple of 16, so that its neighbours lie at other alignments.
struct step_state {
  std::uint32_t count = first_count;
  std::array<std::uint32_t, 4> spare;  ///< No step changes these.
};

struct step_answer {
  std::uint32_t count;  ///< The stream's steps before this one, plus `first_count`.
  std::uint32_t place;  ///< What the journal held before this step.
  std::uint32_t model;  ///< 0 if the threads of the team disagree about it.
  std::uint32_t batch_size;
  std::uint32_t senders;  ///< The bits of every request in the batch.
  std::uint32_t twins;    ///< How many other requests of the batch have the same stream.
  int initial = 7;        ///< The handler adds one.
};

enum class mishap : std::uint8_t {
  none,
  fails,        ///< It counts its step, and fails alone with `failure_code` plus its stream.
  fails_batch,  ///< It fails its whole batch with `failure_code`.
  awaits_stop,  ///< One block reaches the gate, and waits for a stop.
  traps,        ///< One block traps while the others wait in an exchange.
};
inline constexpr int failure_code = 1000;

/// How the reply to a step is sent.
enum class reply : std::uint8_t { with_effects, only, from_first_block };

template <reply Reply, bool Latest = false>
struct BatchStep {
  vigil::stream_id stream{0};
  std::uint32_t sender = 0;              ///< A bit.
  vigil::view<std::uint32_t> journal{};  ///< Unless it is empty, the step adds one to it.
  mishap goes_wrong = mishap::none;
  std::uint32_t linger_ns = 0;  ///< A batch takes as long as its first request says.
  vigil::view<std::uint32_t> gate{};
  using response = step_answer;
  static constexpr bool reply_only = Reply != reply::with_effects;
  static constexpr bool first_block_replies = Reply == reply::from_first_block;
  static constexpr bool latest_only = Latest;
};
using Step = BatchStep<reply::with_effects>;
using QuickStep = BatchStep<reply::from_first_block>;
using BatchFrame = BatchStep<reply::only, true>;

enum class on : std::uint8_t { solo, warp, block, grid };

/// A step for an overload that takes no batch. It answers with a `batch_size` of 0.
template <on Team, bool Latest = false>
struct PlainStep {
  vigil::stream_id stream{0};
  std::uint32_t sender = 0;
  vigil::view<std::uint32_t> journal{};
  using response = step_answer;
  static constexpr bool reply_only = Team == on::solo;
  static constexpr bool latest_only = Latest;
};
using SoloStep = PlainStep<on::solo>;
using WarpStep = PlainStep<on::warp>;
using BlockStep = PlainStep<on::block>;
using GridStep = PlainStep<on::grid>;
using Frame = PlainStep<on::solo, true>;

/// Takes a batch but has no stream, and is answered with the model.
struct AskModel {
  using response = std::uint32_t;
  static constexpr bool reply_only = true;
};

/// Replaces the model, which is 1 at first, in `resident` and in `registers`.
struct SwapModel {
  std::uint32_t model;
  vigil::view<std::uint32_t> runs{};  ///< Unless it is empty, each run adds one to it.
  using response = vigil::done;
};

/// Adds to an integrator that belongs to no stream, and is answered with its value.
template <bool Latest>
struct BasicIntegrate {
  std::uint32_t value;
  using response = std::uint32_t;
  static constexpr bool latest_only = Latest;
};
using Integrate = BasicIntegrate<false>;
using IntegrateLatest = BasicIntegrate<true>;

using ReadStream = vigil::read_stream<step_state>;
using WriteStream = vigil::write_stream<step_state>;
using ResetStream = vigil::reset_stream<step_state>;

struct batch_shape {
  unsigned blocks;
  unsigned max_batch;
};
inline constexpr batch_shape in_cluster{3, 48};
inline constexpr batch_shape beyond_cluster{16, 5};

#define TEST_BATCH_STEPS                                                                  \
  Step, QuickStep, BatchFrame, AskModel, SwapModel, SoloStep, GridStep, Wait, ReadStream, \
      WriteStream, ResetStream
using batch_runtime = vigil::runtime<TEST_BATCH_STEPS>;
using batch_channel = vigil::channel<TEST_BATCH_STEPS>;
/// `shape` is one of the two above.
batch_runtime start_batch_steps(vigil::device where, batch_shape shape, const vigil::options&,
                                const vigil::detail::overrides& = {});
vigil::launcher<Step, QuickStep, SwapModel> launch_batch_steps(vigil::device gpu, batch_shape shape,
                                                               const vigil::options&);

#define TEST_TEAM_STEPS SoloStep, WarpStep, BlockStep, GridStep
vigil::runtime<TEST_TEAM_STEPS> start_team_steps(vigil::device where, const vigil::options&);

/// This handler has no grid, so a GPU fetches its pipelined steps in bulk.
#define TEST_SOLO_STEPS \
  SoloStep, Frame, Integrate, IntegrateLatest, Wait, ReadStream, WriteStream, ResetStream
vigil::runtime<TEST_SOLO_STEPS> start_solo_steps(vigil::device where, const vigil::options&);

}  // namespace test
