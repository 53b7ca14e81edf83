#pragma once

#include <string>
#include <vigil/detail/protocol/image.hpp>

// Code is loaded once for equal bytes, and stays: unloading it would stall requests.
namespace vigil::detail {

/// The cubin itself is loaded when the worker first asks for a kernel.
void add_cubin_addresses(kernel_descriptor& code, const std::string& bytes, bool lacks_fallback);

image_entry* load_shared_object(const std::string& bytes, const std::string& name);

}  // namespace vigil::detail
