#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>
#include <vigil/detail/cpu/arch.hpp>
#include <vigil/detail/cpu/team.hpp>
#include <vigil/detail/server/block_data.hpp>
#include <vigil/detail/server/ring_progress.hpp>
#include <vigil/detail/server/serve.hpp>

namespace vigil::detail::cpu {

struct one_thread {
  static std::uint32_t rank() { return 0; }
  static std::uint32_t size() { return 1; }
  static void sync() {}
};

/// The host back end's outer loop: one lease on one server.
template <class Traits>
class server {
 public:
  static void serve_lease(const lease_params& params, const void* handler, std::uint32_t index,
                          cpu_teams& threads) {
    std::make_unique<server>(params, handler, index, threads)->serve();
  }

  server(const lease_params& params, const void* handler, std::uint32_t index, cpu_teams& threads)
      : params_(params),
        wire_(params.rings[index]),
        handler_(*static_cast<const typename Traits::handler*>(handler)),
        index_(index),
        teams_(threads) {}

 private:
  using image = state_image<typename Traits::state>;

  static constexpr std::uint32_t polls_before_sleep = 200;

  void serve() {
    lease<arch>::await_predecessor(params_, index_);
    auto progress = ring_progress<arch>::load(params_.rings, index_);
    auto* saved = static_cast<image*>(params_.saved_state);
    if constexpr (Traits::has_state) state_.copy_from(*saved, 0, 1);
    if constexpr (Traits::has_block_data) {
      if (params_.number == 1) {
        run_on_grid([&](team_context me, auto kept) { load_block(handler_, me, kept); });
        prepare();
      }
    }
    // Only now, because under a sanitizer loading the state can outlast a lease.
    lease<arch> current{};
    current.take_over(params_, index_, arch::now());

    for (std::uint32_t cursor = progress.cursor(params_.rings), idle = 0;;) {
      if (current.due(arch::nanoseconds())) {
        progress.report(params_.rings, wire_, cursor);
        if (current.review(params_, index_, arch::now())) break;
      }
      // Taking the copies in turn exercises them as a GPU's lookouts do.
      if (try_to_serve(cursor, cursor % wire_.lookouts) || try_to_serve(cursor, 0)) {
        cursor = (cursor + 1) & cursor_mask;
        idle = 0;
      } else if (++idle < polls_before_sleep) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds{50});
      }
    }

    if constexpr (Traits::has_state) saved->copy_from(state_, 0, 1);
    progress.save(params_.rings, index_);
    current.hand_over(params_, index_, arch::nanoseconds());
  }

  bool try_to_serve(std::uint32_t cursor, std::uint32_t lookout) {
    const cell* head = wire_.head(cursor, lookout);
    const wire_tag tag = arch::load_cell(head).tag;
    if (tag.stamp() != wire_.head_stamp(cursor, lookout)) return false;

    arch::acquire_from_host(wire_.request(cursor));  // The caller's writes, from client::post.

    const std::uint32_t stamp = wire_.stamp(cursor);
    const bool whole =
        tag.cells() <= wire_.head_pitch
            ? receive<arch, one_thread, 1>(head, tag, scratch_)
            : receive<arch, one_thread, 1>(wire_.request(cursor), tag.with_stamp(stamp), scratch_);
    if (!whole) return false;

    Traits::dispatch(tag.kind(), [&]<class Request>() {
      constexpr scope runs_on = Traits::template runs_on<Request>;
      const auto run = [this](team_context me, kept_by<typename Traits::handler> kept) {
        run_handler<Traits>(handler_, me, scratch_.template request_as<Request>(), scratch_, kept,
                            params_.initialised_kinds);
      };
      const auto run_rank = [&](std::uint32_t rank) {
        run({nullptr, params_.control, &teams_.usual, rank}, {state_.get()});
      };
      if constexpr (runs_on == scope::grid) {
        run_on_grid(run);
      } else if constexpr (runs_on == scope::solo) {
        run_rank(0);
      } else {
        teams_.usual.run(run_rank);
      }
      send_reply<arch, one_thread, Request>(wire_.reply(cursor), stamp, scratch_);
      if constexpr (runs_on == scope::grid) prepare();
    });
    return true;
  }

  /// The blocks' data stays where it is from lease to lease.
  template <class Work>
  void run_on_grid(Work work) {
    cpu_team& grid = teams_.wide.size > 0 ? teams_.wide : teams_.usual;
    grid.run([&](std::uint32_t rank) {
      kept_by<typename Traits::handler> kept;
      if constexpr (Traits::has_block_data)
        kept = static_cast<block_data<Traits>*>(params_.block_data)[rank].kept();
      work(team_context{nullptr, params_.control, &grid, rank}, kept);
    });
  }

  void prepare() {
    if constexpr (has_prepare<typename Traits::handler>) {
      run_on_grid([&](team_context me, auto kept) { prepare_block(handler_, me, kept); });
    }
  }

  typename Traits::main_scratch scratch_{};
  image state_{};
  const lease_params& params_;
  ring wire_;
  const typename Traits::handler& handler_;
  std::uint32_t index_;
  cpu_teams& teams_;
};

}  // namespace vigil::detail::cpu
