#include <cstdio>
#include <vigil/start.hpp>

struct Add {
  int a, b;
  using response = int;
};

struct Adder {
  static constexpr bool runs_on_host = true;
  VIGIL_HOST_DEVICE void operator()(vigil::solo, const Add& add, int& sum) const {
    sum = add.a + add.b;
  }
};

int main() {
  const auto where =
      vigil::device::cuda_count() > 0 ? vigil::device::cuda() : vigil::device::host();
  auto runtime = vigil::start<Add>(where, Adder{});  // Returns once the kernel answers.
  const int sum = runtime.call(Add{2, 3}).value();   // From any thread. No launch.
  std::printf("%s: 2 + 3 = %d\n", where.name().c_str(), sum);
}
