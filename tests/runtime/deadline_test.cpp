// The waits outside a runtime: buffers, views and launchers.

#include <algorithm>
#include <future>
#include <vector>

#include "cuda/worker.hpp"
#include "support/fixtures.hpp"

namespace test {
namespace {

using numbers = vigil::buffer<std::uint32_t>;

constexpr auto too_slow = "longer timeout";

/// Repeats the copy, because it can finish while its caller is descheduled.
template <class Copy>
bool times_out(Copy copy) {
  return eventually([&] {
    try {
      copy();
    } catch (const vigil::error& thrown) {
      return std::string_view{thrown.what()}.ends_with(too_slow);
    }
    return false;
  });
}

}  // namespace

TEST_CASE("memory operations time out behind one that is stuck, and work after it", "[host][gpu]") {
  const vigil::device device = where();
  auto local = numbers::on_device(device, 4);
  std::vector<std::uint32_t> data(4, 5);
  std::promise<void> unstick;
  vigil::detail::cuda_worker::post([stuck = unstick.get_future().share()] {
    stuck.wait();
    return std::nullopt;
  });

  CHECK_THROWS_WITH(numbers::mapped(device, 1, 5ms), ContainsSubstring("4 bytes within 0.005 s"));
  CHECK_THROWS_WITH(local.upload(data, 5ms), ContainsSubstring(too_slow));
  CHECK_THROWS_WITH(local.download(data, 5ms), ContainsSubstring(too_slow));
  if (device.is_cuda()) {
    CHECK_THROWS_WITH(vigil::view<std::uint32_t>(device, local.view().data(), 4, 5ms),
                      ContainsSubstring(too_slow));
  }
  CHECK_FALSE(vigil::wait_until_freed(5ms));

  unstick.set_value();
  local.download(data);
  CHECK(data == std::vector<std::uint32_t>(4, 0));
}

TEST_CASE("a copy that has timed out leaves the caller's memory alone", "[host][gpu]") {
  constexpr std::size_t size = std::size_t{16} << 20;
  auto local = numbers::on_device(where(), size);
  std::vector<std::uint32_t> data(size, 1);

  CHECK(times_out([&] { local.upload(data, 200us); }));
  std::ranges::fill(data, 2);
  local.download(data);
  CHECK(std::ranges::count(data, 2U) == 0);

  CHECK(times_out([&] { local.download(data, 200us); }));
  std::ranges::fill(data, 3);
  local.download(std::span{data}.first(1));  // Begins once the other has ended.
  CHECK(std::ranges::count(std::span{data}.subspan(1), 3U) == size - 1);

  CHECK(times_out([&] { local.upload(data, 200us); }));
  local = {};
  CHECK(vigil::wait_until_freed(20s));
}

TEST_CASE("a copy of several pieces arrives whole", "[host][gpu]") {
  std::vector<std::uint32_t> sent(700'001);
  std::ranges::generate(sent, [next = 0U]() mutable { return ++next; });
  auto local = numbers::on_device(where(), sent.size());
  local.upload(sent);
  std::vector<std::uint32_t> received(sent.size());
  local.download(received);
  CHECK(std::ranges::equal(received, sent));
}

TEST_CASE("a launcher's call times out, and its late reply answers no other", "[gpu]") {
  auto launches = make_launcher(gpu(), {.timeout = 50ms});
  auto counter = vigil::buffer<std::uint64_t>::on_device(gpu(), 1);
  gate held{gpu()};
  CHECK(launches.call(held.request()).status() == status::timed_out);
  CHECK(launches.call(Count{counter.view()}).status() == status::full);
  held.open();
  CHECK(*launches.call(Count{counter.view()}, vigil::no_timeout) == 1);
  CHECK(*launches.call(Count{counter.view()}, 20s) == 2);
}

TEST_CASE("destroying a launcher asks its handler to stop", "[gpu]") {
  {
    auto launches = make_launcher(gpu());
    gate held{gpu()};
    CHECK(launches.call(held.request(true), 50ms).status() == status::timed_out);
    REQUIRE(held.reached());
    launches = decltype(launches){nullptr};
    CHECK(vigil::wait_until_freed(20s));
  }
  CHECK_THROWS_WITH(make_launcher(gpu(), {.timeout = 0s}), ContainsSubstring("options::timeout"));
}

}  // namespace test
