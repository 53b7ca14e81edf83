// Loads a plug-in, uses it from a thread that ends, and unloads it, again and again. It does not
// link Vigil itself. Usage: unloader PLUG_IN host|cuda

#include <dlfcn.h>

#include <chrono>
#include <string_view>
#include <thread>

int main(int count, char** arguments) {
  if (count != 3) return 1;
  const bool on_gpu = std::string_view{arguments[2]} == "cuda";
  for (int round = 0; round < 10; ++round) {
    void* plug_in = dlopen(arguments[1], RTLD_NOW);
    if (plug_in == nullptr) return 1;
    auto* answer = reinterpret_cast<int (*)(bool, int)>(dlsym(plug_in, "plug_in_answer"));
    int answered = 0;
    std::thread{[&] { answered = answer(on_gpu, round); }}.join();
    if (answered != round + 1 || dlclose(plug_in) != 0) return 1;
    std::this_thread::sleep_for(std::chrono::milliseconds{10});
  }
  return 7;
}
