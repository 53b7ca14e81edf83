#pragma once

#include <vigil/detail/protocol/cell.hpp>
#include <vigil/host_device.hpp>

namespace vigil {

/// As a request's first member, it says which of `options::streams` the request belongs to.
class stream_id {
 public:
  stream_id() = default;
  VIGIL_HOST_DEVICE constexpr stream_id(std::uint32_t number) : number_(number) {}
  VIGIL_HOST_DEVICE constexpr operator std::uint32_t() const { return number_; }

 private:
  std::uint32_t number_;
};

/// The error code of a request whose `stream_id` is not below `options::streams`.
inline constexpr int no_such_stream = detail::stream_out_of_range;

}  // namespace vigil
