#include "vigil_methods.hpp"

#include "in_place.hpp"

namespace bench {
namespace {

template <std::size_t Bytes, bool ReplyOnly>
void add_message_method(vigil::contest& contest, vigil::device where) {
  contest.add(vigil_name<ReplyOnly>, [where](vigil::sampler& round) {
    const auto runtime = start_adder<Bytes>(where);
    auto channel = runtime.open_channel();
    measure_calls<ReplyOnly, Bytes>(round, channel);
  });
}

template <std::size_t Bytes>
void add_message_methods(vigil::contest& contest, vigil::device where) {
  add_message_method<Bytes, true>(contest, where);
  add_message_method<Bytes, false>(contest, where);
}

}  // namespace

void add_vigil(vigil::contest& contest, vigil::device where, std::size_t bytes) {
  switch (bytes) {
    case 4: return add_message_methods<4>(contest, where);
    case 48: return add_message_methods<48>(contest, where);
    case 256: return add_message_methods<256>(contest, where);
    case 1024: return add_message_methods<1024>(contest, where);
    case 4096: return add_message_methods<4096>(contest, where);
    default: break;
  }
  for (const char* name : {vigil_name<true>, vigil_name<false>}) {
    contest.add(name, [=](vigil::sampler& round) {
      in_place data{where, bytes};
      const auto runtime = start_in_place_adder(where);
      auto channel = runtime.open_channel();
      const AddOneInPlace request{data.in.view(), data.out.view()};
      data.measure(round, [&] { static_cast<void>(channel.call(request).value()); });
    });
  }
}

}  // namespace bench
