#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <vigil/measure.hpp>

namespace bench {

using json = nlohmann::ordered_json;

inline constexpr int schema_version = 1;

/// What a result is of, besides its method. Two runs' results are compared if these agree.
struct subject {
  std::string scenario;
  std::size_t payload_bytes;
  unsigned clients = 1;
  std::string condition{};
};

json latency_result(const subject& about, const vigil::latency& measured);
/// `measured` holds each round's mean time for one request.
json rate_result(const subject& about, const vigil::latency& measured);

}  // namespace bench
