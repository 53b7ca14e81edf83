#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <utility>
#include <vigil/error.hpp>

namespace vigil::detail {

inline constexpr std::string_view error_prefix = "vigil: ";

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw error{std::string{error_prefix} + fmt::format(message, std::forward<Args>(args)...)};
}

}  // namespace vigil::detail
