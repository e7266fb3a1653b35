#pragma once

#include <nanobind/nanobind.h>
#include <samebits/array.h>
#include <samebits/error.h>

#include <string>
#include <utility>

/// What the parts of the module `samebits._core` share. The module is private: the package beside
/// it gives each function its signature and its docstring.
namespace samebits::python {

namespace nb = nanobind;

/// A Python array: a box whose value assignment replaces.
struct ArrayObject {
  Array value;
  bool was_assigned = false;  ///< How `jit` learns that a function assigned to an argument.

  void assign(Array next) {
    value = std::move(next);
    was_assigned = true;
  }
};

/// Null if the object is not an array.
ArrayObject* as_array_object(nb::handle object);

/// Objects of the package that the module calls back. They live as long as the process.
struct Package {
  nb::handle dtypes;    ///< A tuple, in the order of DType.
  nb::handle to_dtype;  ///< Takes any spelling of a dtype to a member of `dtypes`.
  nb::handle asarray;   ///< Takes host data and a device to an array.
  nb::handle errors;    ///< A tuple of classes, in the order of ErrorKind.
  nb::handle numpy_array;
  nb::handle numpy_scalar;
};
Package& package();

/// Lets other Python threads run until the end of the scope.
class ReleasedGil {
 public:
  ReleasedGil() : state_(PyEval_SaveThread()) {}
  ~ReleasedGil();
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  /// Runs Python code from within the scope, on the thread that opened it.
  template <typename Work>
  auto with_gil(const Work& work) const {
    reacquire();
    struct Release {
      ~Release() { PyEval_SaveThread(); }
    } const release;
    return work();
  }

 private:
  void reacquire() const;
  PyThreadState* state_;
};

/// Hands the library's warnings to `warnings.warn`. They wait in a queue until then, because the
/// library may hold a lock when it warns, and a filter may turn a warning into an exception.
void deliver_warnings();

/// Calls the library. Building any operation may start work, so every call goes through here.
template <typename Work>
auto without_gil(const Work& work) {
  auto result = [&] {
    const ReleasedGil released;
    return work();
  }();
  deliver_warnings();
  return result;
}

/// The tier that `samebits.math` has set for this thread.
Tier current_tier();

void define_errors();
void watch_signals();
void define_array(nb::module_& module);
void define_dlpack(nb::module_& module);
void define_linalg(nb::module_& module);
void define_loops(nb::module_& module);
void define_operations(nb::module_& module);
void define_runtime(nb::module_& module);
void define_sorting(nb::module_& module);
void define_tracing(nb::module_& module);
void define_training(nb::module_& module);

}  // namespace samebits::python
