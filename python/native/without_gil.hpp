#pragma once

#include <Python.h>
#include <cxxabi.h>

#include <chrono>
#include <thread>

namespace vigil::python {

/// For whatever takes the GIL. At exit, Python before 3.14 ends a daemon thread there by unwinding
/// its stack, which would abort the process.
template <class Call>
auto surviving_exit(Call call) noexcept {
  try {
    return call();
  } catch (const abi::__forced_unwind&) {
    for (;;) std::this_thread::sleep_for(std::chrono::hours{1});
  }
}

inline void restore_gil(PyThreadState* thread) noexcept {
  surviving_exit([thread] { PyEval_RestoreThread(thread); });
}

class without_gil {
 public:
  without_gil() = default;
  without_gil(const without_gil&) = delete;
  without_gil& operator=(const without_gil&) = delete;
  ~without_gil() { restore_gil(thread_); }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace vigil::python
