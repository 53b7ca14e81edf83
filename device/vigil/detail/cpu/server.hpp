#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>
#include <vigil/detail/cpu/batch_collector.hpp>
#include <vigil/detail/cpu/team.hpp>
#include <vigil/detail/server/assignment.hpp>
#include <vigil/detail/server/block_data.hpp>
#include <vigil/detail/server/serve_batch.hpp>

namespace vigil::detail::cpu {

/// The host back end's loop: one lease on one server, whose one thread is each lookout in turn.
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
  using state = chunked<typename Traits::state>;

  static constexpr std::uint32_t polls_before_sleep = 200;

  void serve() {
    lease<arch>::await_predecessor(params_, index_);
    auto* saved = static_cast<state*>(params_.saved_state);
    if constexpr (Traits::has_state) state_.copy_from(*saved, 0, 1);
    if constexpr (Traits::has_block_data) {
      if (params_.number == 1) {
        run_on_grid([&](team_context me, auto kept) { load_block(handler_, me, kept); });
        prepare();
      }
    }
    // Only now, because under a sanitizer loading the state can outlast a lease.
    lease_.take_over(params_, index_, arch::now());
    list_.take_over(lease_.saved(), index_);
    for (std::uint32_t i = 0; i < rings_; ++i)
      list_.take_over_ring(params_.rings, i, params_.rings.saved[index_ + i]);
    if (lease_.saved().ran_few_jobs) list_.choose_first(lease_.saved(), waiting_rings());

    const polling_plan plan{rings_, Traits::lookouts_for(rings_), Traits::copies};
    for (std::uint32_t polls = 0, idle = 0;; ++polls) {
      if (lease_.due(arch::nanoseconds())) {
        for (std::uint32_t i = 0; i < rings_; ++i) list_.report(params_.rings, index_, i);
        if (lease_.check(params_, index_, arch::now())) break;
      }
      const std::uint32_t lookout = polls % plan.lookouts;
      const auto mine = assignment::of(lookout, plan, list_.busy(), polls / plan.lookouts);
      if (mine.does == assignment::scan_quiet_rings) list_.mark_busy(waiting_rings());
      if (mine.does == assignment::poll && poll(mine)) idle = 0;
      // A round that has served a request does not yield, because the next may be waiting.
      if (lookout + 1 < plan.lookouts || idle++ == 0) continue;
      if (idle < polls_before_sleep) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds{50});
      }
    }

    if constexpr (Traits::has_state) saved->copy_from(state_, 0, 1);
    for (std::uint32_t i = 0; i < rings_; ++i) list_.save_ring(params_.rings, index_, i);
    list_.save(lease_.saved());
    lease_.hand_over(params_, index_, arch::nanoseconds());
  }

  /// A bit for each ring that has a request.
  [[nodiscard]] std::uint32_t waiting_rings() const {
    std::uint32_t found = 0;
    for (std::uint32_t i = 0; i < rings_; ++i) {
      const ring wire = params_.rings[index_ + i];
      const std::uint32_t cursor = list_.gate(i).cursor();
      if (arch::load_cell(wire.request(cursor)).header.stamp() == wire.stamp(cursor))
        found |= 1U << i;
    }
    return found;
  }

  /// Returns whether it has served a request.
  bool poll(const assignment& mine) {
    const ring wire = list_.wire(params_.rings, index_, mine.ring);
    const ring_gate gate = list_.gate(mine.ring);
    if (!mine.may_read(gate)) return false;
    const std::uint32_t cursor = gate.cursor();
    const cell* polled = wire.polled(cursor, mine.source(gate));
    const cell_header seen = arch::load_cell(polled).header;
    if (seen.stamp() != wire.polled_stamp(cursor, mine.source(gate))) return false;
    if constexpr (Traits::has_batches) {
      if ((Traits::batch_kinds >> seen.kind() & 1) != 0 && serve_batch(mine.ring)) return true;
    }
    // With one thread, no other has the request or the front.
    list_.claim(mine.ring, gate);
    arch::acquire_from_host(wire.request(cursor));  // The caller's writes, from client::send.

    const job claimed{mine.ring, cursor, seen.with_stamp(wire.stamp(cursor)),
                      wire.reply_to(cursor, seen.lone())};
    bool is_whole = true;
    if (!Traits::is_well_formed(seen, index_ + mine.ring >= params_.rings.local_count)) {
      refuse<arch>(claimed.reply, refusal_of<Traits>(seen));
    } else {
      const auto target = renumbered<Traits>(scratch_, params_, mine.ring, seen.kind());
      is_whole = seen.cells() <= wire.poll_pitch
                     ? receive<arch, one_thread, 1>(polled, seen, target)
                     : receive<arch, one_thread, 1>(wire.request(cursor), claimed.header, target);
      if (is_whole) is_whole = run(claimed);
    }
    list_.finish(mine.ring, cursor + (is_whole ? 1 : 0), ring_gate::after(seen));
    return is_whole;
  }

  /// Runs the requests that wait for a batch, beginning with that ring's. Returns false if its next
  /// request is not one of them.
  bool serve_batch(std::uint32_t first_ring) {
    batch_collector<Traits>& batch = *batch_;
    if (!batch.collect(params_, list_, first_ring)) return false;
    Traits::dispatch(batch.kind(), [&]<class Request>() {
      if constexpr (Traits::template takes_batch<Request>) {
        refuse_overfull_lists<one_thread, Request>(batch.requests(), batch.size(), responses_);
        run_on_grid([&](team_context me, kept_by<typename Traits::handler> kept) {
          with_own_if_ignored<Request>(me, responses_, [&](auto& responses) {
            run_batch<Traits, Request>(handler_, me, batch.requests(), batch.size(), responses,
                                       kept, params_.initialised_kinds, params_.streams);
          });
        });
        send_replies<arch, one_thread, Request>(responses_, batch.size(),
                                                [&](std::uint32_t i) { return batch.target(i); });
        wipe_responses<one_thread, Request>(responses_, batch.size());
      }
    });
    prepare();
    batch.release(list_);
    lease_.count_batch(batch.size());
    return true;
  }

  /// Returns false for a request that has been completed only since `serve_batch` looked at it.
  bool run(const job& claimed) {
    bool has_run = true;
    Traits::dispatch(claimed.header.kind(), [&]<class Request>() {
      if constexpr (!Traits::template takes_batch<Request>) {
        run_alone<Request>(claimed);
      } else if (names_stream<Request> && stream_of(scratch_.request) >= params_.streams.count) {
        refuse<arch>(claimed.reply, refusal::no_such_stream);
      } else {
        has_run = false;
      }
    });
    return has_run;
  }

  template <class Request>
  void run_alone(const job& claimed) {
    constexpr scope runs_on = Traits::template runs_on<Request>;
    const auto run_member = [this](team_context me, kept_by<typename Traits::handler> kept) {
      with_own_if_ignored<Request>(me, scratch_, [&](auto& reply) {
        run_handler<Traits>(handler_, me, scratch_.template request_as<Request>(), reply, kept,
                            params_.initialised_kinds, params_.streams);
      });
    };
    const auto run_rank = [&](std::uint32_t rank) {
      run_member({nullptr, params_.control, &teams_.usual, rank}, {state_.get()});
    };
    if constexpr (runs_on == scope::grid) {
      run_on_grid(run_member);
    } else if constexpr (runs_on == scope::solo) {
      run_rank(0);
    } else {
      teams_.usual.run(run_rank);
    }
    send_reply<arch, one_thread, Request>(claimed.reply, scratch_);
    if constexpr (runs_on == scope::grid) prepare();
  }

  /// As on a GPU, what the other blocks write is lost if the first block replies.
  template <class Request, class Replies, class Work>
  void with_own_if_ignored(const team_context& me, Replies& sent, Work work) const {
    const bool is_ignored = first_block_replies<Request> && me.host_rank % grid_team().blocks != 0;
    const auto ignored = is_ignored ? std::make_unique<Replies>() : nullptr;
    work(is_ignored ? *ignored : sent);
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
      work(team_context{nullptr, params_.control, &grid, rank},
           with_workspace(kept, workspaces_[rank % grid.blocks]));
    });
  }

  void prepare() {
    if constexpr (has_prepare<typename Traits::handler>) {
      run_on_grid([&](team_context me, auto kept) { prepare_block(handler_, me, kept); });
    }
  }

  typename Traits::main_scratch scratch_{};
  typename Traits::responses responses_{};
  std::unique_ptr<batch_collector<Traits>> batch_ =
      Traits::has_batches ? std::make_unique<batch_collector<Traits>>() : nullptr;
  std::vector<chunked<typename Traits::workspace>> workspaces_{
      greatest(grid_blocks_of<typename Traits::handler>, 1U)};
  state state_{};
  lease<arch> lease_{};
  work_list<arch, Traits::max_rings> list_{};
  const lease_params& params_;
  const typename Traits::handler& handler_;
  std::uint32_t index_;
  std::uint32_t rings_ = Traits::has_one_server ? params_.rings.count : 1;
  cpu_teams& teams_;
};

}  // namespace vigil::detail::cpu
