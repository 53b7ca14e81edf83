#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace bench {

/// Escapes whatever a terminal would obey or hide, as in a string literal, without the quotes.
inline std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

}  // namespace bench
