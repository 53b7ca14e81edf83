#include <vigil/start.hpp>

#include "every_path.cuh"

auto start_every_path(vigil::device gpu) {
  return vigil::start<OnSolo, OnWarp, OnBlock, OnGrid, Multiply>(gpu, Handler{});
}
