#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>
#include <vigil/detail/crew.hpp>
#include <vigil/detail/lease.hpp>
#include <vigil/detail/serve.hpp>

namespace vigil::detail::cpu {

/// The host back end's outer loop: one lease on one channel.
template <class Blueprint>
class server {
 public:
  static void serve_lease(const lease_plan& plan, const void* handler, std::uint32_t channel,
                          crew& threads) {
    std::make_unique<server>(plan, handler, channel, threads)->serve();
  }

  server(const lease_plan& plan, const void* handler, std::uint32_t channel, crew& threads)
      : plan_(plan),
        wire_(plan.ring_of(channel)),
        handler_(*static_cast<const typename Blueprint::handler*>(handler)),
        channel_(channel),
        crew_(threads) {}

 private:
  using image = state_image<typename Blueprint::state>;

  static constexpr std::uint32_t polls_before_sleep = 200;

  void serve() {
    lease::await_predecessor(plan_, channel_);
    auto* saved = static_cast<image*>(plan_.saved_state);
    if constexpr (Blueprint::has_state) state_.copy_from(*saved, 0, 1);
    // Only now, because under a sanitizer loading the state can outlast a lease.
    lease term{};
    term.take_over(plan_, channel_);

    std::uint32_t cursor = term.first_cursor(plan_);
    for (std::uint32_t idle = 0; !term.due() || !term.review(plan_, channel_, cursor);) {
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

    if constexpr (Blueprint::has_state) saved->copy_from(state_, 0, 1);
    term.hand_over(plan_, channel_);
  }

  bool try_to_serve(std::uint32_t cursor, std::uint32_t lookout) {
    const cell* head = wire_.head(cursor, lookout);
    const wire_tag tag = load_cell(head).tag;
    if (tag.stamp() != wire_.head_stamp(cursor, lookout)) return false;

    acquire_from_host();  // The caller's writes, from the release in client::post.

    const solo alone{seat{}};
    const std::uint32_t stamp = wire_.stamp(cursor);
    const bool whole = tag.cells() <= wire_.head_pitch
                           ? receive<1>(alone, head, tag, desk_)
                           : receive<1>(alone, wire_.request(cursor), tag.with_stamp(stamp), desk_);
    if (!whole) return false;

    Blueprint::dispatch(tag.kind(), [&]<class Request>() {
      const auto run = [this](std::uint32_t rank) {
        run_handler<Request>(handler_, {nullptr, plan_.control, &crew_, rank}, desk_, state_.get());
      };
      if constexpr (Blueprint::template runs_on<Request> == scope::solo) {
        run(0);
      } else {
        crew_.run(run);
      }
      send_reply<Request>(alone, wire_.reply(cursor), stamp, desk_);
    });
    return true;
  }

  typename Blueprint::main_desk desk_{};
  image state_{};
  const lease_plan& plan_;
  ring wire_;
  const typename Blueprint::handler& handler_;
  std::uint32_t channel_;
  crew& crew_;
};

}  // namespace vigil::detail::cpu
