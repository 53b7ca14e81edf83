// Built for sm_75 alone, which is nvcc's default.

#include <vigil/start.hpp>

#include "cuda_requests.hpp"

namespace test {
namespace {

struct Answerer {
  VIGIL_HOST_DEVICE void operator()(vigil::solo, const OnOldCode&, int& out) const { out = 75; }
};

}  // namespace

vigil::runtime<OnOldCode> start_old_code(vigil::device gpu, const vigil::options& settings) {
  return vigil::start<OnOldCode>(gpu, Answerer{}, settings);
}

}  // namespace test
