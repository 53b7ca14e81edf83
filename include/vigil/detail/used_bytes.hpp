#pragma once

#include <cstddef>
#include <type_traits>
#include <vigil/host_device.hpp>
#include <vigil/list.hpp>

namespace vigil::detail {

template <class T>
inline constexpr bool is_list = false;
template <class T, std::size_t Capacity>
inline constexpr bool is_list<list<T, Capacity>> = true;

// Stand-ins in an aggregate's initialiser, which reveal what kind of member they initialise.
// NOLINTBEGIN(google-explicit-constructor)
struct any_list {
  template <class List>
    requires is_list<List>
  operator List() const;
};
template <class Derived>
struct any_base {
  template <class Base>
    requires(std::is_base_of_v<Base, Derived> && !std::is_same_v<Base, Derived>)
  operator Base() const;
};
// NOLINTEND(google-explicit-constructor)

template <class T>
concept plain_struct = std::is_class_v<T> && std::is_aggregate_v<T> &&
                       !requires { std::tuple_size<T>::value; } && !requires { T{any_base<T>{}}; };

#define VIGIL_DETAIL_SPREAD(...) __VA_ARGS__
#define VIGIL_DETAIL_IF_ENDS_IN_LIST(blanks, names)                               \
  if constexpr (                                                                  \
      requires { Message{VIGIL_DETAIL_SPREAD blanks any_list{}}; } &&             \
      !requires { Message{VIGIL_DETAIL_SPREAD blanks any_list{}, {}}; }) {        \
    const auto& [VIGIL_DETAIL_SPREAD names last] = message;                       \
    if constexpr (is_list<std::remove_cvref_t<decltype(last)>>) end = last.end(); \
  }

/// How much of a message travels: all but the unused items of a list that is the message, or the
/// last of up to eight members.
template <class Message>
VIGIL_DETAIL_INLINE std::size_t used_bytes(const Message& message) {
  const void* end = &message + 1;
  if constexpr (is_list<Message>) {
    end = message.end();
  } else if constexpr (plain_struct<Message>) {
    VIGIL_DETAIL_IF_ENDS_IN_LIST((), ())
    VIGIL_DETAIL_IF_ENDS_IN_LIST(({}, ), (a, ))
    VIGIL_DETAIL_IF_ENDS_IN_LIST(({}, {}, ), (a, b, ))
    VIGIL_DETAIL_IF_ENDS_IN_LIST(({}, {}, {}, ), (a, b, c, ))
    VIGIL_DETAIL_IF_ENDS_IN_LIST(({}, {}, {}, {}, ), (a, b, c, d, ))
    VIGIL_DETAIL_IF_ENDS_IN_LIST(({}, {}, {}, {}, {}, ), (a, b, c, d, e, ))
    VIGIL_DETAIL_IF_ENDS_IN_LIST(({}, {}, {}, {}, {}, {}, ), (a, b, c, d, e, f, ))
    VIGIL_DETAIL_IF_ENDS_IN_LIST(({}, {}, {}, {}, {}, {}, {}, ), (a, b, c, d, e, f, g, ))
  }
  const auto used = static_cast<std::size_t>(static_cast<const char*>(end) -
                                             reinterpret_cast<const char*>(&message));
  return used < sizeof(Message) ? used : sizeof(Message);
}

#undef VIGIL_DETAIL_IF_ENDS_IN_LIST
#undef VIGIL_DETAIL_SPREAD

}  // namespace vigil::detail
