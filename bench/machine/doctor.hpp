#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "facts.hpp"

namespace bench {

enum class health : std::uint8_t { fine, concern, unknown };

struct finding {
  std::string subject;
  health state;
  std::string value;
  std::string effect;  ///< On latency.
  std::string remedy;
};

std::vector<finding> diagnose(const machine_facts& facts);
std::string to_string(const finding& found);

}  // namespace bench
