#pragma once

#include <vigil/detail/protocol/portability.hpp>

namespace vigil {
template <class T, std::size_t Capacity>
class list;
}  // namespace vigil

namespace vigil::detail {

template <class T>
inline constexpr bool is_list = false;
template <class T, std::size_t Capacity>
inline constexpr bool is_list<list<T, Capacity>> = true;

// Stand-ins in an aggregate's initialiser, which reveal what kind of member they initialise.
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

template <class T>
concept plain_struct = std::is_class_v<T> && std::is_aggregate_v<T> &&
                       !requires { sizeof(std::tuple_size<T>); } && !requires { T{any_base<T>{}}; };

// C++ cannot list a struct's members. So for each of the first places that a member can have, these
// give `use` the initialisers and the names of the members before it.
// clang-format off
#define VIGIL_DETAIL_SPREAD(...) __VA_ARGS__
#define VIGIL_DETAIL_FIRST_EIGHT_PLACES(use)         \
  use((), ())                                        \
  use(({},), (a,))                                   \
  use(({},{},), (a,b,))                              \
  use(({},{},{},), (a,b,c,))                         \
  use(({},{},{},{},), (a,b,c,d,))                    \
  use(({},{},{},{},{},), (a,b,c,d,e,))               \
  use(({},{},{},{},{},{},), (a,b,c,d,e,f,))          \
  use(({},{},{},{},{},{},{},), (a,b,c,d,e,f,g,))
#define VIGIL_DETAIL_FIRST_SIXTEEN_PLACES(use)                                \
  VIGIL_DETAIL_FIRST_EIGHT_PLACES(use)                                        \
  use(({},{},{},{},{},{},{},{},), (a,b,c,d,e,f,g,h,))                         \
  use(({},{},{},{},{},{},{},{},{},), (a,b,c,d,e,f,g,h,i,))                    \
  use(({},{},{},{},{},{},{},{},{},{},), (a,b,c,d,e,f,g,h,i,j,))               \
  use(({},{},{},{},{},{},{},{},{},{},{},), (a,b,c,d,e,f,g,h,i,j,k,))          \
  use(({},{},{},{},{},{},{},{},{},{},{},{},), (a,b,c,d,e,f,g,h,i,j,k,l,))     \
  use(({},{},{},{},{},{},{},{},{},{},{},{},{},), (a,b,c,d,e,f,g,h,i,j,k,l,m,)) \
  use(({},{},{},{},{},{},{},{},{},{},{},{},{},{},), (a,b,c,d,e,f,g,h,i,j,k,l,m,n,)) \
  use(({},{},{},{},{},{},{},{},{},{},{},{},{},{},{},), (a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,))
// clang-format on

#define VIGIL_DETAIL_IF_ENDS_IN_LIST(blanks, names)                        \
  else if constexpr (                                                      \
      requires { Message{VIGIL_DETAIL_SPREAD blanks any_list{}}; } &&      \
      !requires { Message{VIGIL_DETAIL_SPREAD blanks any_list{}, {}}; }) { \
    const auto& [VIGIL_DETAIL_SPREAD names last] = message;                \
    return trailing_list(last);                                            \
  }

/// The list that is the message, or the last of its up to eight members; otherwise `nullptr`.
template <class Message>
VIGIL_DETAIL_INLINE auto trailing_list([[maybe_unused]] const Message& message) {
  if constexpr (is_list<Message>) {
    return &message;
  } else if constexpr (!plain_struct<Message>) {  // NOLINT(bugprone-branch-clone)
    return nullptr;
  }
  VIGIL_DETAIL_FIRST_EIGHT_PLACES(VIGIL_DETAIL_IF_ENDS_IN_LIST)
  else {
    return nullptr;
  }
}

#undef VIGIL_DETAIL_IF_ENDS_IN_LIST

template <class Message>
inline constexpr bool has_fixed_size =
    std::is_null_pointer_v<decltype(trailing_list(std::declval<const Message&>()))>;

/// How much of a message travels: all but the unused items of its trailing list.
template <class Message>
VIGIL_DETAIL_INLINE std::size_t used_bytes([[maybe_unused]] const Message& message) {
  if constexpr (has_fixed_size<Message>) {
    return sizeof(Message);
  } else {
    const auto used =
        static_cast<std::size_t>(reinterpret_cast<const char*>(trailing_list(message)->end()) -
                                 reinterpret_cast<const char*>(&message));
    return used < sizeof(Message) ? used : sizeof(Message);
  }
}

}  // namespace vigil::detail
