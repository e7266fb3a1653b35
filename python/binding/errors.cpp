// Carries errors, warnings and threads back into the interpreter.

#include <unistd.h>

#include <atomic>
#include <cstring>
#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <vector>

#include "binding.h"

namespace samebits::python {
namespace {

struct Warning {
  std::string message;
  Warning* earlier;
};

/// Has no lock that a `fork` could leave held.
std::atomic<Warning*>& latest_warning() {
  static std::atomic<Warning*> latest = nullptr;
  return latest;
}

void queue_warning(const std::string& message) {
  auto* const warning = new Warning{.message = message, .earlier = latest_warning().load()};
  while (!latest_warning().compare_exchange_weak(warning->earlier, warning)) {
  }
}

void set_python_error(const Error& error) {
  // A message may quote a path or a damaged file, which need not be UTF-8.
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(
      error.what(), static_cast<Py_ssize_t>(std::strlen(error.what())), "backslashreplace"));
  PyObject* const type =
      PyTuple_GetItem(package().errors.ptr(), static_cast<Py_ssize_t>(error.kind()));
  if (type != nullptr && text.is_valid()) PyErr_SetObject(type, text.ptr());
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    set_python_error(error);
  } catch (const std::bad_alloc&) {
    set_python_error(Error(ErrorKind::memory, "the host is out of memory.",
                           "use smaller arrays, or drop those that are no longer needed."));
  }
}

}  // namespace

ReleasedGil::~ReleasedGil() { reacquire(); }

void ReleasedGil::reacquire() const {
  // Before 3.14, Python ends a daemon thread that comes back during shutdown by unwinding its
  // stack, which would abort the process. Park the thread instead, as later versions do.
  struct Park {
    bool unwinding = true;
    ~Park() {
      while (unwinding) pause();  // NOLINT(bugprone-infinite-loop)
    }
  } park;
  PyEval_RestoreThread(state_);
  park.unwinding = false;
}

void deliver_warnings() {
  if (latest_warning().load(std::memory_order_relaxed) == nullptr) return;
  std::vector<std::unique_ptr<Warning>> warnings;
  for (Warning* next = latest_warning().exchange(nullptr); next != nullptr; next = next->earlier) {
    warnings.emplace_back(next);
  }
  for (; !warnings.empty(); warnings.pop_back()) {
    if (PyErr_WarnEx(PyExc_RuntimeWarning, warnings.back()->message.c_str(), 2) != 0) {
      throw nb::python_error();
    }
  }
}

void define_errors() {
  nb::register_exception_translator(translate);
  set_warning_handler(queue_warning);
}

}  // namespace samebits::python
