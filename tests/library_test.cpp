// Vigil in a process that loads and unloads shared libraries.

#include <dlfcn.h>

#include <filesystem>
#include <functional>
#include <future>

#include "support/fixtures.hpp"

namespace test {
namespace {

std::function<void()> on_load;

void* load_library(const std::string& name) {
  const auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
  return dlopen(path.c_str(), RTLD_NOW);
}

int ask(void* plug_in, vigil::device device, int question) {
  auto* answer = reinterpret_cast<int (*)(bool, int)>(dlsym(plug_in, "plug_in_answer"));
  return answer(device.is_cuda(), question);
}

}  // namespace

extern "C" void while_loading() { on_load(); }

TEST_CASE("handlers in two libraries and their program all serve", "[host][gpu]") {
  auto server = start(where());
  checked_traffic traffic{server, where()};
  void* first = load_library("libplug_in_1.so");
  void* second = load_library("libplug_in_2.so");
  REQUIRE((first != nullptr && second != nullptr));
  CHECK(ask(first, where(), 10) == 11);
  CHECK(ask(second, where(), 10) == 12);
  CHECK(dlclose(first) == 0);
  CHECK(ask(second, where(), 20) == 22);
  CHECK_THAT(traffic.finish(), Catch::Matchers::Equals(""));
}

TEST_CASE("requests flow while a buffer is destroyed during another thread's dlopen",
          "[host][gpu]") {
  auto server = start(where(), {.timeout = 2s});
  auto doomed = vigil::buffer<int>::mapped(where(), 10);
  std::promise<void> go;
  std::jthread destroyer{[&] {
    go.get_future().wait();
    doomed = {};
  }};

  bool flowed = true;
  on_load = [&] {
    go.set_value();
    for (const auto first = server.stats().handovers; server.stats().handovers < first + 50;) {
      flowed = static_cast<bool>(server.call(Echo{}));
      if (!flowed) break;
    }
  };
  CHECK(load_library("libslow_library.so") != nullptr);
  CHECK(flowed);
}

}  // namespace test
