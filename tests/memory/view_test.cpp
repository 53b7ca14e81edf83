// Views of the application's own memory.

#include <sys/mman.h>

#include <vector>

#include "support/driver.hpp"
#include "support/fixtures.hpp"

namespace test {
namespace {

using words_view = vigil::view<std::uint32_t>;
using const_view = vigil::view<const std::uint32_t>;

/// Makes neighbouring allocations, so that a view which is too long ends in another.
template <class Allocate>
void check_lengths(Allocate allocate) {
  for (const std::size_t count : {1000, 1 << 20}) {
    std::vector<std::uint32_t*> blocks(8);
    for (std::uint32_t*& block : blocks)
      CUDA_OK(allocate(reinterpret_cast<void**>(&block), count * 4));
    CUDA_OK(cudaDeviceSynchronize());
    for (std::uint32_t* block : blocks) {
      CHECK(words_view(gpu(), block, count).size() == count);
      CHECK(words_view(gpu(), block + count - 1, 1).size() == 1);
      CHECK_THROWS_WITH(words_view(gpu(), block, count * 4), ContainsSubstring("past the end"));
    }
  }
}

}  // namespace

TEST_CASE("a view must lie within one allocation", "[gpu]") {
  gpu();
  SECTION("device") {
    check_lengths([](void** at, std::size_t n) { return cudaMalloc(at, n); });
  }
  SECTION("pinned") {
    check_lengths([](void** at, std::size_t n) { return cudaMallocHost(at, n); });
  }
  SECTION("managed") {
    check_lengths([](void** at, std::size_t n) { return cudaMallocManaged(at, n); });
  }
  SECTION("a mapped buffer's") {
    std::vector<vigil::buffer<std::byte>> buffers;
    check_lengths([&](void** at, std::size_t n) {
      *at = buffers.emplace_back(vigil::buffer<std::byte>::mapped(gpu(), n)).span().data();
      return cudaSuccess;
    });
  }
  SECTION("pooled") {
    check_lengths([](void** at, std::size_t n) { return cudaMallocAsync(at, n, nullptr); });
  }
}

TEST_CASE("read-only pinned memory makes only a view of const items", "[gpu]") {
  const int ordinal = gpu().ordinal();
  int supported = 0;
  CUDA_OK(cudaDeviceGetAttribute(&supported, cudaDevAttrHostRegisterReadOnlySupported, ordinal));
  if (supported == 0) SKIP("this GPU cannot pin memory as read-only");
  auto* page = static_cast<std::uint32_t*>(
      mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  *page = 9;
  CUDA_OK(cudaHostRegister(page, 4096, cudaHostRegisterMapped | cudaHostRegisterReadOnly));
  CHECK_THROWS_WITH(words_view(gpu(), page, 1), ContainsSubstring("read-only"));
  CHECK(*start(gpu(), {}, {}, const_view{gpu(), page, 1024}).call(Peek{}) == 9);
}

TEST_CASE("a view of a reserved range needs each piece mapped and accessible", "[gpu]") {
  const int ordinal = gpu().ordinal();
  CUDA_OK(cudaSetDevice(ordinal));
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location = {CU_MEM_LOCATION_TYPE_DEVICE, ordinal};
  constexpr std::size_t piece = 2 << 20;
  CUdeviceptr base = 0;
  CUDA_OK(DRIVER(cuMemAddressReserve, 10020)(&base, 4 * piece, 0, 0, 0));
  const auto map = [&](std::size_t index) {
    CUmemGenericAllocationHandle memory{};
    CUDA_OK(DRIVER(cuMemCreate, 10020)(&memory, piece, &kind, 0));
    CUDA_OK(DRIVER(cuMemMap, 10020)(base + index * piece, piece, 0, memory, 0));
  };
  const auto allow = [&](std::size_t index, CUmemAccess_flags rights) {
    const CUmemAccessDesc access{kind.location, rights};
    CUDA_OK(DRIVER(cuMemSetAccess, 10020)(base + index * piece, piece, &access, 1));
  };
  auto* items = reinterpret_cast<std::uint32_t*>(base);  // NOLINT(performance-no-int-to-ptr)
  constexpr std::size_t count = 3 * piece / 4;

  for (const std::size_t index : {0, 2}) {
    map(index);
    allow(index, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  }
  CHECK_THROWS_WITH(words_view(gpu(), items, count), ContainsSubstring("past the end"));
  map(1);
  CHECK_THROWS_WITH(const_view(gpu(), items, count), ContainsSubstring("no access"));
  allow(1, CU_MEM_ACCESS_FLAGS_PROT_READ);
  CHECK_THROWS_WITH(words_view(gpu(), items, count), ContainsSubstring("read-only"));
  CHECK(const_view(gpu(), items, count).size() == count);
  allow(1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  CHECK(words_view(gpu(), items, count).size() == count);
  CHECK_THROWS_WITH(words_view(gpu(), items, count + 1), ContainsSubstring("past the end"));
}

}  // namespace test
