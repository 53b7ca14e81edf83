// Takes two steps of a model whose handler and weights were exported by an earlier release.
// Those files stay exactly as they were written.

#include <counter.hpp>
#include <fstream>
#include <iostream>
#include <string_view>
#include <vector>

int main(int /*count*/, char** arguments) {
  const auto where =
      std::string_view{arguments[1]} == "host" ? vigil::device::host() : vigil::device::cuda();
  std::vector<float> stored(counter::weight_count);
  std::ifstream{"counter.weights", std::ios::binary}.read(reinterpret_cast<char*>(stored.data()),
                                                          stored.size() * sizeof(float));
  auto weights = vigil::buffer<float>::on_device(where, stored.size());
  weights.upload(stored);

  const counter::runtime model = counter::start(where, weights.view());
  const counter::Step step{{1, 1, 1, 1, 1, 1, 1, 1}};
  for (int i = 0; i < 2; ++i) std::cout << model.call(step).value()[3] << '\n';
}
