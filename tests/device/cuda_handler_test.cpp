// Handlers that use constants, dynamic shared memory, printf and uneven loops.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <catch2/generators/catch_generators.hpp>
#include <cstdio>
#include <vector>

#include "support/cuda_requests.hpp"
#include "support/fixtures.hpp"
#include "support/uneven_loop_requests.hpp"

namespace test {
namespace {

std::uint64_t sum_from(std::uint64_t first, std::uint64_t count) {
  return first * count + count * (count - 1) / 2;
}

template <bool OnBlock>
void check_overrun() {
  auto server = start_without_scratch(gpu());
  CHECK(*server.call(FillScratch<OnBlock>{1, 0}) == 0);
  CHECK(server.call(FillScratch<OnBlock>{1, 256}, 20s).status() == status::faulted);
  CHECK_THAT(server.fault(), ContainsSubstring("scratch_bytes"));
}

}  // namespace

TEST_CASE("a file with constants is refused unless they are declared fixed", "[gpu]") {
  const vigil::device device = gpu();
  CHECK_THROWS_WITH(start_constant_reader(device, false),
                    ContainsSubstring("__constant__") && ContainsSubstring("fixed_constants"));
  CHECK(*start_constant_reader(device, true).call(ReadConstant{}) == 42);
}

TEST_CASE("a barrier waits for the lanes that go round a loop once more", "[gpu]") {
  const bool is_nested = GENERATE(false, true);
  auto raised = vigil::buffer<std::uint32_t>::mapped(gpu(), uneven_blocks * uneven_count);
  auto server = is_nested ? start_nested_loop(gpu()) : start_plain_loop(gpu());
  const std::uint32_t rounds = is_nested ? 5 : 1;
  for (int i = 0; i < 100; ++i) REQUIRE(*server.call(RaiseWords{raised.view(), rounds}) == 0);
  CHECK(std::ranges::count(raised.span(), 100 * rounds) == std::ssize(raised.span()));
}

TEST_CASE("declared scratch is the handler's own", "[gpu][memcheck]") {
  auto server = start_with_scratch(gpu());
  for (std::uint32_t i = 0; i < 200; ++i) {
    REQUIRE(*server.call(FillScratch<true>{i, scratch_words}) == sum_from(i, scratch_words));
  }
  // These would run side by side if they did not share the scratch.
  std::vector<FillScratch<false>> pipelined;
  pipelined.reserve(500);
  for (std::uint32_t i = 0; i < 500; ++i) pipelined.push_back({i, 10});
  CHECK(server.call_all(pipelined, [](const auto& done) {
    REQUIRE(*done == sum_from(done.tag(), 10));
  }) == status::ok);
}

TEST_CASE("a launcher's handler has its scratch", "[gpu][racecheck]") {
  auto launches = launch_with_scratch(gpu());
  CHECK(*launches.call(FillScratch<true>{5, scratch_words}, 60s) == sum_from(5, scratch_words));
}

TEST_CASE("a block that uses undeclared scratch faults", "[gpu][fatal]") { check_overrun<true>(); }

TEST_CASE("a thread that uses undeclared scratch faults", "[gpu][fatal]") {
  check_overrun<false>();
}

TEST_CASE("what a handler prints in the last lease appears", "[gpu]") {
  auto server = start_global_reader(gpu());
  set_global(7);
  const auto hold = server.hold_lease();
  const int terminal = dup(STDOUT_FILENO);
  const int file = memfd_create("output", 0);
  dup2(file, STDOUT_FILENO);
  const bool ran = server.call(ReadGlobal{true}) && server.stop() == status::ok;
  static_cast<void>(std::fflush(stdout));
  dup2(terminal, STDOUT_FILENO);

  std::array<char, 4096> output{};
  CHECK((ran && pread(file, output.data(), output.size() - 1, 0) > 0));
  CHECK_THAT(output.data(), ContainsSubstring("the global is 7"));
}

}  // namespace test
