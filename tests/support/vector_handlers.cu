#include <vigil/matrix.hpp>
#include <vigil/start.hpp>

#include "handler_waits.hpp"
#include "vector_requests.hpp"

namespace test {
namespace {

/// Hands spans and `take` to the functions for several vectors as they are.
struct as_several {
  template <class T>
  VIGIL_HOST_DEVICE T operator()(T argument) const {
    return argument;
  }
};

/// Turns them into the arguments of the functions for one vector.
struct as_one {
  template <class T, std::size_t Size>
  VIGIL_HOST_DEVICE auto& operator()(vigil::vector_span<T, Size> vectors) const {
    return vectors[0];
  }
  template <class Take>
  VIGIL_HOST_DEVICE auto operator()(Take take) const {
    return [take](unsigned row, auto... sums) { take(0, row, sums...); };
  }
};

template <unsigned Blocks>
struct Chain : Waiter {
  using Waiter::operator();
  static constexpr unsigned grid_blocks = Blocks;
  static constexpr unsigned max_batch = most_vectors;
  static constexpr unsigned narrow_size = narrow_share * Blocks;
  static constexpr unsigned tail_size = chain_middle - tail_first;

  struct resident {
    vigil::matrix<__half, chain_hidden, chain_inputs, Blocks> to_hidden;
    vigil::matrix<float, narrow_size, chain_middle, Blocks> to_narrow;
    vigil::matrix<__half, chain_outputs, narrow_size, 1> to_output;
    vigil::matrix<float, chain_outputs, tail_size, vigil::every_block, 2> to_tail;
  };
  using registers = vigil::register_matrix<__half, chain_middle, chain_hidden, Blocks, 2>;

  struct workspace {
    vigil::dense_vectors<__half, 8 + chain_hidden + 8, most_vectors> around_hidden;
    vigil::dense_vectors<float, chain_middle, most_vectors> middle;
    vigil::dense_vectors<__half, narrow_size, most_vectors> narrow;
    chain_input queries[8];
    vigil::dense_vectors<std::uint32_t, 16, most_vectors> short_vectors;
  };

  VIGIL_HOST_DEVICE void load(vigil::grid team, resident& net, registers& to_middle) const {
    const auto layer = [](unsigned number) {
      return [number](unsigned row, unsigned column) { return chain_weight(number, row, column); };
    };
    net.to_hidden.load(team, layer(0));
    to_middle.load(team, layer(1));
    net.to_narrow.load(team, layer(2));
    net.to_output.load(team, layer(3));
    net.to_tail.load(team, layer(4));
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const ChainOne& one, chain_answer& out,
                                    const resident& net, const registers& to_middle,
                                    workspace& own) const {
    pass(team, {&one.input, 1}, net, to_middle, own, as_one{},
         [&](unsigned) -> chain_answer& { return out; });
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, vigil::batch<ChainBatched> batch,
                                    const resident& net, const registers& to_middle,
                                    workspace& own) const {
    pass(team, batch.each(&ChainBatched::input), net, to_middle, own, as_several{},
         [&](unsigned i) -> chain_answer& { return batch.response(i); });
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const ChainMany& many,
                                    ChainMany::response& out, const resident& net,
                                    const registers& to_middle, workspace& own) const {
    pass(team, many.inputs.first(many.count), net, to_middle, own, as_several{},
         [&](unsigned i) -> chain_answer& { return out[i]; });
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const EightQueries& search,
                                    EightQueries::response& out, const resident& net,
                                    workspace& own) const {
    // The copy is in reverse, so that it cannot pass as one copy of all the bytes.
    team.block().copy_each(
        8, [&](unsigned i) -> chain_input& { return own.queries[7 - i]; },
        [&](unsigned i) -> const chain_input& { return search.queries[i]; });
    net.to_hidden.multiply(team, own.queries, [&](unsigned i, unsigned row, float sum) {
      if (row % 17 == 0) out[7 - i][row / 17] = sum;
    });
  }

  VIGIL_HOST_DEVICE void operator()(vigil::grid team, const ShortVectors& request, vigil::done&,
                                    workspace& own) const {
    const auto vectors = own.short_vectors.first(request.count);
    const vigil::block block = team.block();
    const auto [first, last] = team.share(16);
    for (unsigned round = 0; round < 8; ++round) {
      for (unsigned k = block.rank(); k < 16 * request.count; k += block.size()) {
        if (k % 16 >= first && k % 16 < last) vectors[k / 16][k % 16] = 1000 * round + k;
      }
      team.all_gather(vectors);
      for (unsigned k = block.rank(); k < 16 * request.count; k += block.size()) {
        if (vectors[k / 16][k % 16] != 1000 * round + k) team.fail(static_cast<int>(k));
      }
    }
  }

 private:
  template <class As, class AnswerOf>
  static VIGIL_HOST_DEVICE void pass(vigil::grid team,
                                     vigil::vector_span<const __half, chain_inputs> inputs,
                                     const resident& net, const registers& to_middle,
                                     workspace& own, As as, AnswerOf out) {
    const unsigned vectors = inputs.size();
    const auto hidden = own.around_hidden.first(vectors).template part<8, chain_hidden>();
    const auto middle = own.middle.first(vectors);
    const auto narrow = own.narrow.first(vectors);
    const bool is_last = team.block_index() + 1 == Blocks;

    net.to_hidden.multiply(team, as(inputs), as([&](unsigned i, unsigned row, float sum) {
                             hidden[i][row] = sum;
                             if (row % 17 == 0) out(i).hidden[row / 17] = sum;
                           }));
    to_middle.gather_and_multiply(team, as(hidden),
                                  as([&](unsigned i, unsigned row, float upper, float lower) {
                                    middle[i][row] = upper - lower;
                                    if (row % 7 == 0) out(i).middle[row / 7] = upper - lower;
                                  }));
    team.all_reduce_each(
        vectors, chain_middle, [&](unsigned i, unsigned index) { return middle[i][index]; },
        [&](unsigned i, float total) {
          if (is_last) out(i).total += total;
        });
    team.all_reduce_each(
        vectors, chain_hidden,
        [&](unsigned i, unsigned index) { return static_cast<float>(hidden[i][index]); },
        [&](unsigned i, float largest) {
          if (team.block_index() == 0) out(i).largest += largest;
        },
        vigil::maximum{});
    team.all_gather(as(middle));
    net.to_narrow.multiply(team, as(middle), as([&](unsigned i, unsigned row, float sum) {
                             narrow[i][row] = sum;
                             if (row < out(i).narrow.size()) out(i).narrow[row] = sum;
                           }));
    net.to_output.gather_and_multiply(
        team, as(narrow),
        as([&](unsigned i, unsigned row, float sum) { out(i).output[row] += sum; }));
    net.to_tail.multiply(team, as(middle.template part<tail_first, tail_size>()),
                         as([&](unsigned i, unsigned row, float upper, float lower) {
                           if (is_last) out(i).tail[row] += upper - lower;
                         }));
  }
};

}  // namespace

vigil::runtime<TEST_CHAIN_REQUESTS> start_chain(vigil::device where, unsigned blocks,
                                                const vigil::options& settings) {
  return blocks == 4 ? vigil::start<TEST_CHAIN_REQUESTS>(where, Chain<4>{}, settings)
                     : vigil::start<TEST_CHAIN_REQUESTS>(where, Chain<16>{}, settings);
}

}  // namespace test
