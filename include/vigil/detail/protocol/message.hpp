#pragma once

#include <vigil/detail/protocol/cell.hpp>
#include <vigil/detail/protocol/stream_member.hpp>

namespace vigil::detail {

// A constant-evaluated bit_cast refuses pointers, references and unions, however deeply nested.
template <class T>
concept casts_from_bytes = requires {
  typename std::bool_constant<(
      static_cast<void>(std::bit_cast<T>(std::array<unsigned char, sizeof(T)>{})), true)>;
};

/// False where a pointer can be seen. Nothing can be seen inside a type that is not literal.
template <class T>
concept free_of_pointers =
    requires { requires T::holds_no_pointers; } || !__is_literal_type(T) || casts_from_bytes<T>;

template <class Message>
consteval bool check_message() {
  constexpr bool copyable = std::is_trivially_copyable_v<Message>;
  constexpr bool small = sizeof(Message) <= max_message_bytes;
  static_assert(copyable,
                "vigil: requests and responses must be trivially copyable; use vigil::list or "
                "vigil::view in place of std::vector or std::string");
  static_assert(small,
                "vigil: a request or response is limited to 16 KiB; keep large data in a "
                "vigil::buffer and send a vigil::view");
  if constexpr (copyable && small) {
    static_assert(free_of_pointers<Message>,
                  "vigil: a request or response must hold no pointer, reference or std::span; send "
                  "a vigil::view. For a union or a bit-field, declare `static constexpr bool "
                  "holds_no_pointers = true;` in it");
  }
  return copyable && small;
}

template <class Request>
consteval bool check_request() {
  constexpr bool answered = requires { typename Request::response; };
  static_assert(answered,
                "vigil: a request type names its response: add `using response = ...;` "
                "(vigil::done if there is none)");
  if constexpr (answered) {
    static_assert(names_stream<Request> || !has_stream_id<Request>,
                  "vigil: make the vigil::stream_id the request's first member");
    return check_message<Request>() && check_message<typename Request::response>();
  }
  return false;
}

/// A request's kind on the wire: its position among the runtime's request types.
template <class Request, class... Requests>
inline constexpr std::uint32_t kind_of = [] {
  constexpr bool matches[] = {std::is_same_v<Request, Requests>..., true};
  std::uint32_t kind = 0;
  while (!matches[kind]) ++kind;
  return kind;
}();

template <class Request, class... Requests>
consteval bool check_served() {
  constexpr bool served = (std::is_same_v<Request, Requests> || ...);
  static_assert(served, "vigil: this runtime does not serve that request type; add it to start<>");
  return served;
}

}  // namespace vigil::detail
