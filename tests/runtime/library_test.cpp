// Vigil in a process that loads and unloads shared libraries.

#include <dlfcn.h>

#include <filesystem>
#include <functional>
#include <future>

#include "cuda/worker.hpp"
#include "support/fixtures.hpp"

namespace test {
namespace {

std::function<void()> on_load;

void* load_library(const std::string& name) {
  const auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
  return dlopen(path.c_str(), RTLD_NOW);
}

/// Runs the action inside a library's constructor.
void during_dlopen(std::function<void()> action) {
  on_load = std::move(action);
  void* library = load_library("libslow_library.so");
  REQUIRE(library != nullptr);
  dlclose(library);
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
  during_dlopen([&] {
    go.set_value();
    for (const auto first = server.stats().handovers; server.stats().handovers < first + 50;) {
      flowed = static_cast<bool>(server.call(Echo{}));
      if (!flowed) break;
    }
  });
  CHECK(flowed);
}

TEST_CASE("a runtime starts while a library loads", "[host][gpu]") {
  void* plug_in = load_library("libplug_in_1.so");
  REQUIRE(plug_in != nullptr);
  const vigil::device device = where();
  std::string outcome;
  during_dlopen([&] {
    try {
      outcome = std::to_string(ask(plug_in, device, 10));
    } catch (const vigil::error& refusal) {
      outcome = refusal.what();
    }
  });
  CHECK(outcome == "11");
}

TEST_CASE("a timeout while a library loads is put down to that", "[host]") {
  std::promise<void> unstick;
  vigil::detail::cuda_worker::post([stuck = unstick.get_future().share()] {
    stuck.wait();
    return std::nullopt;
  });
  const auto start_briefly = [] { start(where(), {.setup_timeout = 5ms}); };
  during_dlopen(
      [&] { CHECK_THROWS_WITH(start_briefly(), ContainsSubstring("library's constructors")); });
  CHECK_THROWS_WITH(start_briefly(), ContainsSubstring("driver busy"));
  unstick.set_value();
}

}  // namespace test
