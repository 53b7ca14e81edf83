// The handler of the image that streams_test.cpp starts.

#include <vigil/handler.hpp>

struct Add {
  vigil::stream_id stream;
  int value;
  using response = int;
  static constexpr bool reply_only = true;
};

struct Frame {
  vigil::stream_id stream;
  int value;
  using response = int;
  static constexpr bool latest_only = true;
};

struct Total {
  int sum = 100;
};

struct Totals {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = 2, max_batch = 8;
  vigil::view<int> gate;  ///< If there is one, a frame waits until it is not zero.
  using stream_state = Total;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, vigil::batch<Add, Total> adds) const {
    for (unsigned i = team.rank(); i < adds.size(); i += team.size())
      adds.response(i) = adds.state(i).sum += adds[i].value;
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Frame& frame, int& out) const {
    while (!gate.empty() && team.reduce(team.rank() == 0 && is_open() ? 1 : 0) == 0 &&
           !team.stop_requested()) {
    }
    if (team.rank() == 0) out = frame.value + 1;
  }

  // The test opens the gate while the handler reads it.
  [[nodiscard]] VIGIL_HOST_DEVICE bool is_open() const {
#ifdef __CUDA_ARCH__
    return *static_cast<const volatile int*>(gate.data()) != 0;
#else
    return __atomic_load_n(gate.data(), __ATOMIC_ACQUIRE) != 0;
#endif
  }
};
