// build and fold, on functions that take and return lists.

#include <samebits/loops.h>

#include <exception>

#include "convert.h"

namespace samebits::python {
namespace {

/// A Python function that the library may call several times, while other threads run.
class Formula {
 public:
  Formula(const char* name, nb::handle function) : name_(name), function_(function) {}

  template <typename... Arguments>
  Tuple operator()(const Arguments&... arguments) {
    // The library tries again after an error, which only one of its own gives it reason to.
    if (foreign_error_) std::rethrow_exception(foreign_error_);
    return released_.with_gil([&] {
      try {
        const nb::object results = function_(to_python(arguments)...);
        return convert(results, {.name = name_, .arguments = {}}, As<Tuple>{});
      } catch (const nb::python_error& error) {
        if (!error.matches(package().errors)) foreign_error_ = std::current_exception();
        throw;
      }
    });
  }

 private:
  const char* name_;
  nb::handle function_;
  std::exception_ptr foreign_error_;
  ReleasedGil released_;
};

nb::object to_list(const std::vector<Array>& arrays) {
  deliver_warnings();
  return to_python(arrays);
}

nb::object build_arrays(nb::handle shape, nb::handle function, nb::handle device) {
  const Call call{.name = "build", .arguments = {}};
  const Shape extents = convert(shape, call, As<Shape>{});
  const auto chosen = convert(device, call, As<std::optional<Device>>{});
  return to_list([&] {
    Formula formula("build", function);
    return detail::build(extents, std::ref(formula), chosen);
  }());
}

nb::object fold_arrays(nb::handle count, nb::handle initial, nb::handle function) {
  const Call call{.name = "fold", .arguments = {&initial, 1}};
  const int64_t steps = convert(count, call, As<int64_t>{});
  const Tuple state = convert(initial, call, As<Tuple>{});
  return to_list([&] {
    Formula step("fold", function);
    return fold(steps, state, std::ref(step));
  }());
}

}  // namespace

void define_loops(nb::module_& module) {
  module.def("build", build_arrays, nb::arg().none(), nb::arg(), nb::arg().none());
  module.def("fold", fold_arrays, nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace samebits::python
