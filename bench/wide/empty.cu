#include "../methods/payload.hpp"
#include "methods.cuh"

namespace bench {
namespace {

template <bool FirstBlockReplies>
struct AddOneOnGrid {
  using response = std::array<std::uint32_t, small_payload_bytes / 4>;
  static constexpr bool reply_only = true;
  static constexpr bool first_block_replies = FirstBlockReplies;
  alignas(16) response words;
};

template <class Request, unsigned Blocks>
struct GridAdder {
  static constexpr bool runs_on_host = true;
  static constexpr unsigned grid_blocks = Blocks;

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const Request& request,
                                    Request::response& out) const {
    if (team.block_index() != 0) return;
    const vigil::block first = team.block();
    for (std::uint32_t i = first.rank(); i < out.size(); i += first.size())
      out[i] = request.words[i] + 1;
  }
};

template <class Request>
struct Additions {
  using request = Request;
  std::vector<Request> inputs{64};

  Additions() {
    for (std::uint32_t i = 0; i < inputs.size(); ++i) fill(std::span{inputs[i].words}, i);
  }
  [[nodiscard]] bool is_right(std::size_t index, const Request::response& answer) const {
    return is_answer(std::span{answer}, static_cast<std::uint32_t>(index));
  }
};

template <class Problem>
class cpu_adder final : public problem_caller<Problem> {
 public:
  using problem_caller<Problem>::problem_caller;
  void call(std::size_t index) override {
    std::ranges::transform(this->input(index).words, this->answer_.begin(),
                           [](std::uint32_t word) { return word + 1; });
  }
};

template <unsigned Blocks, bool FirstBlockReplies>
workload make_workload(vigil::device where) {
  using Request = AddOneOnGrid<FirstBlockReplies>;
  const auto problem = std::make_shared<const Additions<Request>>();
  workload work{
      "empty-" + std::to_string(Blocks) + (FirstBlockReplies ? "" : ", every block awaited"),
      sizeof(Request),
      {}};
  add_vigil(work, where, problem, GridAdder<Request, Blocks>{});
  add_launches(work, where, problem, GridAdder<Request, Blocks>{});
  work.methods.push_back(
      method_of("cpu", [=] { return std::make_unique<cpu_adder<Additions<Request>>>(problem); }));
  return work;
}

}  // namespace

workload empty_workload(vigil::device where, unsigned blocks, bool first_block_replies) {
  if (blocks == 16)
    return (first_block_replies ? make_workload<16, true> : make_workload<16, false>)(where);
  return (first_block_replies ? make_workload<64, true> : make_workload<64, false>)(where);
}

}  // namespace bench
