#pragma once

#include <nanobind/nanobind.h>

namespace vigil::python {

/// Makes the type `Callable`, whose instances are made from a `caller` and forward calls and `map`
/// to it. nanobind's own dispatch would take as long as all the rest of a call.
nanobind::object make_callable_type();

}  // namespace vigil::python
