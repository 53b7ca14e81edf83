// A correct program, into which each MISTAKE_ macro puts one likely mistake.

#include <span>
#include <string>
#include <vector>
#include <vigil/connect.hpp>
#include <vigil/start.hpp>

int host_only(int value);

struct Request {
#if defined(MISTAKE_stream_state_alias)
  vigil::stream_id stream;
#endif
  int value;
#if defined(MISTAKE_vector)
  std::vector<int> items;
#elif defined(MISTAKE_too_large)
  char bytes[20000];
#elif defined(MISTAKE_pointer)
  const float* rows[2];
#elif defined(MISTAKE_remote_view)
  vigil::view<int> items;
#elif defined(MISTAKE_span)
  std::span<int> items;
#elif defined(MISTAKE_first_block)
  static constexpr bool first_block_replies = true;
#elif defined(MISTAKE_late_stream_id)
  vigil::stream_id stream;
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
#elif defined(MISTAKE_stream_state_alias)
  using state = float;
  using stream_state = float;
#elif defined(MISTAKE_no_max_batch)
  static constexpr unsigned grid_blocks = 2;
#elif defined(MISTAKE_max_batch)
  static constexpr unsigned grid_blocks = 2, max_batch = 257;
#elif defined(MISTAKE_batch_threads)
  static constexpr unsigned grid_blocks = 2, max_batch = 8, block_threads = 64;
#elif defined(MISTAKE_batch_changes_resident)
  static constexpr unsigned grid_blocks = 2, max_batch = 8;
  using resident = float;
  VIGIL_HOST_DEVICE void load(vigil::grid, resident&) const {}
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
#elif defined(MISTAKE_no_stream_id)
  using stream_state = float;
  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Request&, int&, stream_state&) const {}
#elif defined(MISTAKE_no_max_batch) || defined(MISTAKE_max_batch) || defined(MISTAKE_batch_threads)
  VIGIL_HOST_DEVICE void operator()(vigil::grid, vigil::batch<Request>) const {}
#elif defined(MISTAKE_batch_changes_resident)
  VIGIL_HOST_DEVICE void operator()(vigil::grid, vigil::batch<Request>, resident&) const {}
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
#elif defined(MISTAKE_remote_view)
  static_cast<void>(vigil::connect<Request>("socket"));
#elif defined(MISTAKE_visitor)
  runtime.open_channel().poll([](int) {});
#elif defined(MISTAKE_part)
  vigil::dense_vectors<float, 8, 2> vectors{};
  static_cast<void>(vectors.first(2).part<1, 4>());
#endif
  vigil::result<vigil::done> nothing;
  if (nothing) nothing.value();
  if (nothing) vigil::result<vigil::done>{}.value();
  return runtime.call(Request{}) ? 0 : 1;
}
