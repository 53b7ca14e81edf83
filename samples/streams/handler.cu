#include <vigil/start.hpp>
#include <vigil/state_access.hpp>

#include "../workloads/lstm/streams.hpp"
#include "streams.hpp"

namespace streams {

vigil::runtime<Tick, SwapModel, Reset> start_network(vigil::device where,
                                                     vigil::view<const Model> model,
                                                     unsigned symbols) {
  const vigil::with_state_access handler{lstm::Streams<Model, 10>{model}};
  return vigil::start<Tick, SwapModel, Reset>(where, handler, {.streams = symbols});
}

}  // namespace streams
