#define NO_IMPORT_ARRAY
#include "callable.hpp"

#include <nanobind/stl/optional.h>
#include <structmember.h>

#include "caller.hpp"

namespace vigil::python {
namespace {

struct callable {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* owner;  ///< Of the target.
  const caller* target;
};

PyObject* interned_out = nullptr;

nb::object forward(PyObject* self, PyObject* const* arguments, std::size_t count, PyObject* names) {
  if (PyVectorcall_NARGS(count) != 1) {
    throw nb::type_error(nb::str{nb::handle{self}.attr("_usage")}.c_str());
  }
  PyObject* out = Py_None;
  std::optional<double> timeout;
  for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_GET_SIZE(names); ++i) {
    PyObject* const name = PyTuple_GET_ITEM(names, i);
    if (name == interned_out || PyUnicode_CompareWithASCIIString(name, "out") == 0) {
      out = arguments[1 + i];
    } else if (PyUnicode_CompareWithASCIIString(name, "timeout") != 0 ||
               !nb::try_cast(nb::handle{arguments[1 + i]}, timeout)) {
      throw nb::type_error("vigil: a call takes only the keywords out, and timeout in seconds");
    }
  }
  return reinterpret_cast<callable*>(self)->target->call(self, arguments[0], out,
                                                         timeout_of(timeout), {});
}

PyObject* call(PyObject* self, PyObject* const* arguments, std::size_t count, PyObject* names) {
  try {
    return forward(self, arguments, count, names).release().ptr();
  } catch (nb::python_error& thrown) {
    thrown.restore();
  } catch (const nb::builtin_exception& thrown) {
    PyErr_SetString(
        thrown.type() == nb::exception_type::value_error ? PyExc_ValueError : PyExc_TypeError,
        thrown.what());
  } catch (const std::exception& thrown) {
    PyErr_SetString(PyExc_RuntimeError, thrown.what());
  }
  return nullptr;
}

int initialise(PyObject* self, PyObject* arguments, PyObject* /*keywords*/) {
  auto& made = *reinterpret_cast<callable*>(self);
  if (made.owner != nullptr || PyTuple_GET_SIZE(arguments) != 1 ||
      !nb::try_cast(nb::handle{PyTuple_GET_ITEM(arguments, 0)}, made.target) ||
      made.target == nullptr) {
    PyErr_SetString(PyExc_TypeError, "vigil: get a request from its runtime, as in runtime[name]");
    return -1;
  }
  made.owner = Py_NewRef(PyTuple_GET_ITEM(arguments, 0));
  made.vectorcall = call;
  return 0;
}

void deallocate(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  Py_XDECREF(reinterpret_cast<callable*>(self)->owner);
  type->tp_free(self);
  Py_DECREF(type);
}

}  // namespace

nb::object make_callable_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(callable, vectorcall), READONLY, nullptr}, {}};
  static PyType_Slot slots[] = {{Py_tp_members, members},
                                {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                {Py_tp_init, reinterpret_cast<void*>(initialise)},
                                {Py_tp_dealloc, reinterpret_cast<void*>(deallocate)},
                                {}};
  static PyType_Spec spec{"vigil._native.Callable", sizeof(callable), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
                          slots};
  interned_out = PyUnicode_InternFromString("out");
  nb::object type = nb::steal(PyType_FromSpec(&spec));
  if (!type.is_valid()) throw nb::python_error{};
  return type;
}

}  // namespace vigil::python
