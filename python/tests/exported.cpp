// Serves the model that test_model_commands.py exports, and gives it other weights.

#include <fstream>
#include <iostream>
#include <model.hpp>
#include <string_view>
#include <vector>

vigil::buffer<float> read_weights(vigil::device where, const char* path,
                                  std::size_t count = model::weight_count) {
  std::vector<float> stored(model::weight_count);
  std::ifstream{path, std::ios::binary}.read(reinterpret_cast<char*>(stored.data()),
                                             count * sizeof(float));
  auto weights = vigil::buffer<float>::on_device(where, stored.size());
  weights.upload(stored);
  return weights;
}

int main(int /*count*/, char** arguments) {
  const auto where =
      std::string_view{arguments[1]} == "host" ? vigil::device::host() : vigil::device::cuda();
  const model::runtime served = model::start(where, read_weights(where, "model.weights").view());
  const auto step = [&] {
    std::cout << served.call(model::Step{{1, 1, 1, 1, 1, 1, 1, 1}}).value()[3] << '\n';
  };
  step();

  // The model has its own copy of the weights, so their buffer may be used for anything else.
  auto retrained = read_weights(where, "retrained.weights");
  served.call(model::Update{retrained.view()}).value();
  retrained.upload(std::vector<float>(model::weight_count));
  step();

  const auto other = read_weights(where, "other.weights");
  const auto cut = read_weights(where, "model.weights", model::weight_count - 1);
  for (const auto wrong : {other.view(), cut.view(), cut.view().subview(0, 3)}) {
    if (served.call(model::Update{wrong}).status() != vigil::status::failed) return 1;
    try {
      model::start(where, wrong);
      return 1;
    } catch (const vigil::error& refusal) {
      if (std::string_view{refusal.what()}.find("cut off") == std::string_view::npos) throw;
    }
  }
  step();
}
