// Passes plain memory both ways through the host back end, for ThreadSanitizer to watch.

#include <vigil/start.hpp>

namespace {

struct Double {
  vigil::view<int> number;
  bool fail;
  using response = int;
};

struct Doubler {
  static constexpr bool runs_on_host = true;
  void operator()(vigil::solo team, const Double& request, int& /*out*/) const {
    request.number[0] *= 2;
    if (request.fail) team.fail(1);
  }
};

struct BatchDoubler {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = 1, max_batch = 2;
  void operator()(vigil::grid /*team*/, vigil::batch<Double> batch) const {
    for (unsigned i = 0; i < batch.size(); ++i) {
      batch[i].number[0] *= 2;
      if (batch[i].fail) batch.fail(i, 1);
    }
  }
};

template <class Handler>
bool doubles_rightly() {
  auto number = vigil::buffer<int>::mapped(vigil::device::host(), 1);
  auto runtime = vigil::start<Double>(vigil::device::host(), Handler{});
  auto lane = runtime.open_channel();
  for (int i = 0; i < 100; ++i) {
    number.span()[0] = i;
    const bool fail = i % 2 == 0;
    const vigil::status ending = lane.call(Double{number.view(), fail}).status();
    if (ending != (fail ? vigil::status::failed : vigil::status::ok)) return false;
    if (number.span()[0] != 2 * i) return false;

    number.span()[0] = i;
    const Double twice[]{{number.view(), false}, {number.view(), false}};
    if (lane.call_all(twice, [](const auto&) {}) != vigil::status::ok) return false;
    if (number.span()[0] != 4 * i) return false;
  }
  return true;
}

}  // namespace

int main() { return doubles_rightly<Doubler>() && doubles_rightly<BatchDoubler>() ? 0 : 1; }
