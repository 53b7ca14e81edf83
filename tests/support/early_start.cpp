// Starts a runtime before the static initialisers of its handler's file have run.

#include <iostream>

#include "cuda_requests.hpp"

[[gnu::constructor(200)]] void start_early() {
  const std::ios_base::Init streams;
  try {
    const int answer = *test::start_global_reader(vigil::device::cuda()).call(test::ReadGlobal{});
    std::cout << "the answer is " << answer << '\n';
  } catch (const vigil::error& refusal) {
    std::cout << refusal.what() << '\n';
  }
}

int main() {}
