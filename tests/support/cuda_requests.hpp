#pragma once

#include <cstdint>
#include <vigil/vigil.hpp>

// The linter sees only the host's side, where a `__device__` operator cannot be called.
#ifdef __clang__
#define TEST_OPERATOR __host__ __device__
#else
#define TEST_OPERATOR __device__
#endif

// Handlers that use what only CUDA has.
namespace test {

/// Fills `words` of dynamic shared memory with `first` and up, and answers with their sum.
template <bool OnBlock>
struct FillScratch {
  std::uint32_t first;
  std::uint32_t words;
  using response = std::uint64_t;
  static constexpr bool reply_only = true;
};
#define TEST_SCRATCH_REQUESTS FillScratch<true>, FillScratch<false>

inline constexpr std::uint32_t scratch_words = 13'001;
vigil::runtime<TEST_SCRATCH_REQUESTS> start_with_scratch(vigil::device gpu);
vigil::launcher<TEST_SCRATCH_REQUESTS> launch_with_scratch(vigil::device gpu);
vigil::runtime<TEST_SCRATCH_REQUESTS> start_without_scratch(vigil::device gpu);

/// Answers with a `__device__` variable, having printed it if asked to.
struct ReadGlobal {
  bool print;
  using response = int;
};
vigil::runtime<ReadGlobal> start_global_reader(vigil::device gpu);
void set_global(int value);

/// Answers with a `__constant__` variable, which is 42.
struct ReadConstant {
  using response = int;
};
vigil::runtime<ReadConstant> start_constant_reader(vigil::device gpu, bool fixed_constants);

struct OnOldCode {
  using response = int;
};
/// Its kernel is built for sm_75.
vigil::runtime<OnOldCode> start_old_code(vigil::device gpu, const vigil::options& settings);

}  // namespace test
