#pragma once

#include <vigil/state_requests.hpp>

#include "../workloads/lstm/lstm.hpp"

namespace streams {

using Model = lstm::SampleModel;
using Tick = lstm::Tick<Model>;
using SwapModel = lstm::SwapModel<Model>;
using Reset = vigil::reset_stream<lstm::Memory<Model>>;

vigil::runtime<Tick, SwapModel, Reset> start_network(vigil::device where,
                                                     vigil::view<const Model> model,
                                                     unsigned symbols);

}  // namespace streams
