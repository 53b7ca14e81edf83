// In a file of its own, because CUDA counts a file's constants for each of its kernels.

#include <vigil/start.hpp>

#include "cuda_requests.hpp"

namespace test {

__constant__ int constant = 42;

template <bool Fixed>
struct ConstantReader {
  static constexpr bool fixed_constants = Fixed;
  TEST_OPERATOR void operator()(vigil::solo, const ReadConstant&, int& out) const {
    out = constant;
  }
};

vigil::runtime<ReadConstant> start_constant_reader(vigil::device gpu, bool fixed_constants) {
  return fixed_constants ? vigil::start<ReadConstant>(gpu, ConstantReader<true>{})
                         : vigil::start<ReadConstant>(gpu, ConstantReader<false>{});
}

}  // namespace test
