// A correct program, into which each MISTAKE_ macro puts one likely mistake.

#include <span>
#include <string>
#include <vector>
#include <vigil/start.hpp>

int host_only(int value);

struct Request {
  int value;
#if defined(MISTAKE_vector)
  std::vector<int> items;
#elif defined(MISTAKE_too_large)
  char bytes[20000];
#elif defined(MISTAKE_pointer)
  const float* rows[2];
#elif defined(MISTAKE_span)
  std::span<int> items;
#elif defined(MISTAKE_first_block)
  static constexpr bool first_block_replies = true;
#endif
#ifndef MISTAKE_no_response
  using response = int;
#endif
};

struct Stranger {
  using response = int;
};

struct Handler {
  static constexpr bool runs_on_host = true;
#if defined(MISTAKE_buffer_in_handler)
  vigil::buffer<int> table;
#elif defined(MISTAKE_no_grid_blocks)
  using block_state = int;
#elif defined(MISTAKE_no_load)
  static constexpr unsigned grid_blocks = 2;
  using resident = int;
#elif defined(MISTAKE_registers)
  using registers = int;
#elif defined(MISTAKE_block_threads)
  static constexpr unsigned block_threads = 100;
#endif

#if defined(MISTAKE_not_const)
  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Request&, int&) {}
#elif defined(MISTAKE_no_team)
  VIGIL_HOST_DEVICE void operator()(const Request&, int&) const {}
#elif defined(MISTAKE_any_team)
  VIGIL_HOST_DEVICE void operator()(auto, const Request&, int&) const {}
#elif defined(MISTAKE_response_by_value)
  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Request&, int) const {}
#elif defined(MISTAKE_returns_value)
  VIGIL_HOST_DEVICE int operator()(vigil::solo, const Request&, int&) const { return 1; }
#elif defined(MISTAKE_host_call)
  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Request& request, int& out) const {
    out = host_only(request.value);
  }
#elif defined(MISTAKE_unmarked)
  void operator()(vigil::solo, const Request&, int& out) const { out = 1; }
#elif defined(MISTAKE_device_only)
  __device__ void operator()(vigil::solo, const Request&, int& out) const { out = 1; }
#elif defined(MISTAKE_grid_state)
  using state = float;
  VIGIL_HOST_DEVICE void operator()(vigil::grid, const Request&, int&, state&) const {}
#else
  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Request& request, int& out) const {
    out = request.value;
  }
#endif
};

int main() {
  auto runtime = vigil::start<Request>(vigil::device::host(), Handler{});
#if defined(MISTAKE_not_served)
  static_cast<void>(runtime.call(Stranger{}));
#elif defined(MISTAKE_visitor)
  runtime.open_channel().poll([](int) {});
#endif
  vigil::result<vigil::done> nothing;
  if (nothing) nothing.value();
  if (nothing) vigil::result<vigil::done>{}.value();
  return runtime.call(Request{}) ? 0 : 1;
}
