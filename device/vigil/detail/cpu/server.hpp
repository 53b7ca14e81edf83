#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>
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
        handler_(*static_cast<const typename Traits::handler*>(handler)),
        index_(index),
        teams_(threads) {}

 private:
  using image = chunked<typename Traits::state>;

  struct own_ring {
    std::uint32_t index;
    ring wire;
    ring_progress<arch> progress;
    std::uint32_t cursor;
  };

  static constexpr std::uint32_t polls_before_sleep = 200;

  void serve() {
    lease<arch>::await_predecessor(params_, index_);
    std::vector<own_ring> rings;
    for (std::uint32_t i = index_; i < params_.rings.count; i += params_.servers) {
      const auto progress = ring_progress<arch>::load(params_.rings, i);
      rings.push_back({i, params_.rings[i], progress, progress.cursor(params_.rings)});
    }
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

    for (std::size_t turn = params_.number, idle = 0;; ++turn) {
      if (current.due(arch::nanoseconds())) {
        for (own_ring& one : rings) one.progress.report(params_.rings, one.wire, one.cursor);
        if (current.check(params_, index_, arch::now())) break;
      }
      auto& [index, wire, progress, cursor] = rings[turn % rings.size()];
      // Taking the copies in turn exercises them as a GPU's lookouts do.
      if (try_to_serve(wire, cursor, cursor % wire.lookouts) || try_to_serve(wire, cursor, 0)) {
        cursor = (cursor + 1) & cursor_mask;
        idle = 0;
      } else if (++idle < polls_before_sleep || turn % rings.size() != 0) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds{50});
      }
    }

    if constexpr (Traits::has_state) saved->copy_from(state_, 0, 1);
    for (const own_ring& one : rings) one.progress.save(params_.rings, one.index);
    current.hand_over(params_, index_, arch::nanoseconds());
  }

  bool try_to_serve(const ring& wire, std::uint32_t cursor, std::uint32_t lookout) {
    const cell* head = wire.polled(cursor, lookout);
    const cell_header header = arch::load_cell(head).header;
    if (header.stamp() != wire.polled_stamp(cursor, lookout)) return false;

    arch::acquire_from_host(wire.request(cursor));  // The caller's writes, from client::send.

    const std::uint32_t stamp = wire.stamp(cursor);
    const bool whole = header.cells() <= wire.poll_pitch
                           ? receive<arch, one_thread, 1>(head, header, scratch_)
                           : receive<arch, one_thread, 1>(wire.request(cursor),
                                                          header.with_stamp(stamp), scratch_);
    if (!whole) return false;

    Traits::dispatch(header.kind(), [&]<class Request>() {
      constexpr scope runs_on = Traits::template runs_on<Request>;
      const auto run = [this](team_context me, kept_by<typename Traits::handler> kept) {
        const auto& request = scratch_.template request_as<Request>();
        if (first_block_replies<Request> && me.host_rank % grid_team().blocks != 0) {
          // As on a GPU, what the other blocks write is lost.
          const auto ignored = std::make_unique<typename Traits::main_scratch>();
          run_handler<Traits>(handler_, me, request, *ignored, kept, params_.initialised_kinds);
        } else {
          run_handler<Traits>(handler_, me, request, scratch_, kept, params_.initialised_kinds);
        }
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
      send_reply<arch, one_thread, Request>(wire.reply_to(cursor, header.lone()), scratch_);
      if constexpr (runs_on == scope::grid) prepare();
    });
    return true;
  }

  [[nodiscard]] cpu_team& grid_team() const {
    return teams_.wide.size > 0 ? teams_.wide : teams_.usual;
  }

  /// The blocks' data stays where it is from lease to lease.
  template <class Work>
  void run_on_grid(Work work) {
    cpu_team& grid = grid_team();
    grid.run([&](std::uint32_t rank) {
      kept_by<typename Traits::handler> kept;
      if constexpr (Traits::has_block_data)
        kept = static_cast<block_data<Traits>*>(params_.block_data)[rank].kept(
            reinterpret_cast<typename Traits::registers*>(
                saved_registers_of<Traits>(params_.block_data, rank)));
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
  const typename Traits::handler& handler_;
  std::uint32_t index_;
  cpu_teams& teams_;
};

}  // namespace vigil::detail::cpu
