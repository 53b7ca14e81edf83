// Ends a run of the GPU tests as skipped if there is no GPU. A test cannot be left to do that,
// because Catch2 takes a SKIP inside an assertion for a failure.

#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
#include <cstdio>
#include <cstdlib>

#include "support/fixtures.hpp"

namespace test {
namespace {

struct skip_without_gpu : Catch::EventListenerBase {
  using EventListenerBase::EventListenerBase;

  void testRunStarting(const Catch::TestRunInfo&) override {
    constexpr int every_test_skipped = 4;
    if (!wants_gpu() || vigil::device::cuda_count() > 0) return;
    std::puts("skipped: there is no GPU");
    std::exit(every_test_skipped);
  }
};

}  // namespace

CATCH_REGISTER_LISTENER(skip_without_gpu)

}  // namespace test
