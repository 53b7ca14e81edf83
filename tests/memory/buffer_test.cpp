#include <algorithm>
#include <numeric>
#include <vector>

#include "support/fixtures.hpp"

namespace test {

using numbers = vigil::buffer<std::uint32_t>;

TEST_CASE("buffers start zeroed and carry data both ways", "[host][gpu]") {
  auto server = start(where());
  auto local = numbers::on_device(where(), 1000);
  auto mapped = numbers::mapped(where(), 1000);
  std::vector<std::uint32_t> data(1000, 9);
  local.download(data);
  CHECK(std::ranges::count(data, 0U) == 1000);

  std::iota(data.begin(), data.end(), 0);
  local.upload(data);
  REQUIRE(server.call(Copy{local.view().subview(10, 5000), mapped.view()}));
  CHECK(mapped.span()[0] == 11);
  CHECK(mapped.span()[989] == 1000);
  CHECK(mapped.span()[990] == 0);

  REQUIRE(server.call(Copy{mapped.view(), local.view()}));
  local.download(data);
  CHECK(data[989] == 1001);
}

TEST_CASE("a buffer refuses misuse and keeps its contents", "[host][gpu]") {
  const vigil::device device = where();
  auto local = numbers::on_device(device, 4);
  std::vector<std::uint32_t> five(5, 1);
  CHECK_THROWS_WITH(local.span(), ContainsSubstring("upload and download"));
  CHECK_THROWS_WITH(local.upload(five), ContainsSubstring("20 bytes"));
  local.download(std::span{five}.first(4));
  CHECK(five == std::vector<std::uint32_t>{0, 0, 0, 0, 1});

  CHECK_THROWS_WITH(numbers::mapped(device, ~std::size_t{0}), ContainsSubstring("check the size"));
  CHECK_THROWS_WITH(numbers::on_device(device, std::size_t{1} << 43),
                    ContainsSubstring("ask for less"));
  CHECK(numbers::mapped(device, 0).size() == 0);
  CHECK(local.view().subview(9, 9).empty());
  CHECK_THROWS_WITH(vigil::view<int>(device, nullptr, 1), ContainsSubstring("null"));
}

TEST_CASE("a destroyed buffer stays for the requests in flight", "[host][gpu]") {
  auto server = start(where());
  auto out = numbers::mapped(where(), 1 << 16);
  auto in = numbers::mapped(where(), 1 << 16);
  std::ranges::fill(in.span(), 6);
  gate held{where()};
  auto lane = server.open_channel();
  REQUIRE(lane.submit(held.request()) == status::ok);
  REQUIRE(lane.submit(Copy{in.view(), out.view()}) == status::ok);
  in = {};
  std::this_thread::sleep_for(20ms);
  held.open();
  REQUIRE(lane.drain([](const auto& done) { CHECK(done); }) == status::ok);
  CHECK(std::ranges::count(out.span(), 7U) == 1 << 16);
}

TEST_CASE("a destroyed buffer stays for a handler that holds its view", "[host][gpu]") {
  auto table = numbers::on_device(where(), 1 << 20);
  table.upload(std::vector<std::uint32_t>{77});
  auto server = start(where(), {}, {}, table.view());
  table = {};
  std::this_thread::sleep_for(20ms);
  CHECK(*server.call(Peek{}) == 77);
  CHECK_FALSE(vigil::wait_until_freed(1ms));
  server = {};
  CHECK(vigil::wait_until_freed(20s));
}

TEST_CASE("buffers come and go while a lease is held", "[host][gpu]") {
  auto server = start(where());
  checked_traffic traffic{server, where()};
  const auto hold = server.hold_lease();
  const std::uint64_t handovers = server.stats().handovers;
  for (std::uint32_t i = 0; i < 40; ++i) {
    auto local = numbers::on_device(where(), 1);
    auto mapped = numbers::mapped(where(), 1);
    local.upload(std::vector{i});
    REQUIRE(server.call(Copy{local.view(), mapped.view()}));
    REQUIRE(mapped.span()[0] == i + 1);
  }
  CHECK(server.stats().handovers == handovers);
  CHECK_THAT(traffic.finish(), Catch::Matchers::Equals(""));
}

}  // namespace test
