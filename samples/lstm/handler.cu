#include <vigil/start.hpp>

#include "../workloads/lstm/network.hpp"

namespace lstm {
namespace {

using SampleNetwork = Network<SampleModel, 10>;

SampleNetwork make_network(vigil::device where, vigil::view<const SampleModel> model,
                           vigil::buffer<std::byte>& room) {
  using Recurrent = SampleNetwork::Recurrent;
  const std::size_t count = std::size_t{SampleNetwork::grid_blocks} * SampleModel::layers;
  room = vigil::buffer<std::byte>::on_device(where, count * sizeof(Recurrent));
  return {model, {where, reinterpret_cast<Recurrent*>(room.view().data()), count}};
}

}  // namespace

vigil::runtime<Step<SampleModel>, SwapModel<SampleModel>> start_network(
    vigil::device where, vigil::view<const SampleModel> model, vigil::buffer<std::byte>& room) {
  return vigil::start<Step<SampleModel>, SwapModel<SampleModel>>(where,
                                                                 make_network(where, model, room));
}

vigil::launcher<Step<SampleModel>, SwapModel<SampleModel>> make_network_launcher(
    vigil::device gpu, vigil::view<const SampleModel> model, vigil::buffer<std::byte>& room) {
  return vigil::make_launcher<Step<SampleModel>, SwapModel<SampleModel>>(
      gpu, make_network(gpu, model, room), {.timeout = vigil::no_timeout});
}

}  // namespace lstm
