#include "adders.cuh"

namespace bench {
namespace {

template <class Problem>
class cpu_adder final : public problem_caller<Problem> {
 public:
  using problem_caller<Problem>::problem_caller;
  void call(std::size_t index) override {
    std::ranges::transform(std::span{this->input(index).words}.last(this->answer_.size()),
                           this->answer_.begin(), [](std::uint32_t word) { return word + 1; });
  }
};

template <unsigned Blocks, class Request>
workload make_workload(vigil::device where, const std::string& remark) {
  const auto problem = std::make_shared<const Additions<Request>>();
  workload work{"empty-" + std::to_string(Blocks) + remark, sizeof(Request), {}};
  add_vigil(work, where, problem, GridAdder<Request, Blocks>{});
  add_launches(work, where, problem, GridAdder<Request, Blocks>{});
  work.methods.push_back(
      method_of("cpu", [=] { return std::make_unique<cpu_adder<Additions<Request>>>(problem); }));
  return work;
}

template <unsigned Blocks>
workload small_workload(vigil::device where, bool first_block_replies) {
  constexpr std::size_t bytes = small_payload_bytes;
  return first_block_replies
             ? make_workload<Blocks, AddOneToLast<bytes, bytes, true>>(where, "")
             : make_workload<Blocks, AddOneToLast<bytes, bytes>>(where, ", every block awaited");
}

}  // namespace

workload empty_workload(vigil::device where, unsigned blocks, bool first_block_replies) {
  return (blocks == 16 ? small_workload<16> : small_workload<64>)(where, first_block_replies);
}

std::vector<workload> large_empty_workloads(vigil::device where) {
  return {make_workload<8, AddOneToLast<1024, 1024>>(where, ", 1 KiB"),
          make_workload<8, AddOneToLast<4096, 4096>>(where, ", 4 KiB"),
          make_workload<8, AddOneToLast<16384, small_payload_bytes>>(where, ", 16 KiB in")};
}

}  // namespace bench
