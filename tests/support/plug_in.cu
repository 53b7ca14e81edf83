// Built twice, as two plug-ins that each have a handler and a copy of the CUDA runtime.

#include <vigil/start.hpp>

namespace {

struct Ask {
  vigil::view<int> number;
  using response = int;
};

struct Answer {
  static constexpr bool runs_on_host = true;
  VIGIL_HOST_DEVICE void operator()(vigil::warp team, const Ask& ask, int& out) const {
    if (team.rank() == 0) out = ask.number[0] + PLUG_IN;
  }
};

}  // namespace

extern "C" int plug_in_answer(bool on_gpu, int question) {
  const auto where = on_gpu ? vigil::device::cuda() : vigil::device::host();
  auto number = vigil::buffer<int>::mapped(where, 1);
  number.span()[0] = question;
  return *vigil::start<Ask>(where, Answer{}).call(Ask{number.view()});
}
