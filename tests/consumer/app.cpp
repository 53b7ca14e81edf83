#include <algorithm>
#include <iostream>
#include <vigil/measure.hpp>

#include "scaler.hpp"

int main() {
  const auto where =
      vigil::device::cuda_count() > 0 ? vigil::device::cuda() : vigil::device::host();
  auto numbers = vigil::buffer<float>::mapped(where, 100);

  vigil::contest contest{{.rounds = 1, .round_samples = 100}};
  contest.add(where.name(), [&](vigil::sampler& round) {
    const auto scaler = start_scaler(where, 3);
    while (round.more()) {
      std::ranges::fill(numbers.span(), 2.0F);
      const auto sum = round.time([&] { return scaler.call(Scale{numbers.view()}); });
      vigil::sampler::check(*sum == 600 && numbers.span().back() == 6);
    }
  });
  std::cout << vigil::latency_table(contest.run());
}
