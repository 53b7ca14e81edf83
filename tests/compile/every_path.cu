#include <vigil/start.hpp>

#include "every_path.cuh"

auto start_every_path(vigil::device gpu) {
  return vigil::start<OnSolo, OnWarp, OnBlock, OnGrid, Multiply>(gpu, Handler<4>{});
}

auto start_beyond_a_cluster(vigil::device gpu) {
  return vigil::start<OnGrid, Multiply>(gpu, Handler<16>{});
}

auto start_batch_paths(vigil::device gpu) {
  return vigil::start<Tick<true>, Tick<false>>(gpu, BatchHandler{}, {.streams = 1});
}
