// Checked traffic as a shared library, for pytorch_test.py.

#include <cstdio>
#include <optional>

#include "checked_traffic.hpp"

namespace {
test::runtime server;
std::optional<test::checked_traffic> traffic;
}  // namespace

extern "C" {

void traffic_start() {
  server = test::start(vigil::device::cuda());
  traffic.emplace(server, vigil::device::cuda());
}

double traffic_worst_microseconds() { return traffic ? traffic->take_worst_microseconds() : 0; }

/// Views all the words, and adds one to the last thousand.
bool traffic_increment(std::uint32_t* words, std::size_t count) {
  const vigil::view<std::uint32_t> all{vigil::device::cuda(), words, count};
  const auto ends = all.subview(count - 1000, 1000);
  return server.call(test::Copy{ends, ends}).status() == vigil::status::ok;
}

bool traffic_finish() {
  const std::string complaint = traffic ? traffic->finish() : "there was no traffic";
  std::fputs(complaint.c_str(), stderr);
  return complaint.empty() && server.stop() == vigil::status::ok;
}
}
