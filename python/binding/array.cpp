// The Array type: its attributes, operators and subscripts, and copies to and from the host.

#include <samebits/loops.h>
#include <samebits/ops.h>

#include <cfenv>

#include "convert.h"

namespace samebits::python {
namespace {

using ArrayClass = nb::class_<ArrayObject>;
using Binary = Array (*)(const Operand&, const Operand&);

PyTypeObject*& array_type() {
  static PyTypeObject* type = nullptr;
  return type;
}

/// The contiguous bytes of a Python object, pinned until the end of the scope.
class HostBytes {
 public:
  HostBytes(nb::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  ~HostBytes() { PyBuffer_Release(&view_); }
  HostBytes(const HostBytes&) = delete;
  HostBytes& operator=(const HostBytes&) = delete;

  [[nodiscard]] std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<size_t>(view_.len)};
  }

 private:
  Py_buffer view_{};
};

nb::object from_buffer(nb::handle buffer, nb::handle dtype, nb::handle shape, Device device) {
  const Call call{.name = "asarray", .arguments = {}};
  const DType element = convert(dtype, call, As<DType>{});
  const Shape extents = convert(shape, call, As<Shape>{});
  const HostBytes host(buffer, PyBUF_SIMPLE);
  return to_python(without_gil([&] { return from_bytes(host.bytes(), element, extents, device); }));
}

void copy_to_buffer(const ArrayObject& array, nb::handle buffer) {
  const HostBytes host(buffer, PyBUF_WRITABLE);
  without_gil([&host, x = array.value] { return x.copy_to(host.bytes(), x.dtype()), true; });
}

/// Calls `function` with round-to-nearest and subnormals, whatever flags the thread has set.
nb::object call_with_default_flags(nb::handle function) {
  struct Restore {
    std::fenv_t saved{};
    ~Restore() { std::fesetenv(&saved); }
  } restore;
  std::fegetenv(&restore.saved);
  std::fesetenv(FE_DFL_ENV);
  return function();
}

/// NumPy's kinds, in the order in which each can hold the ones before.
int kind_rank(DType dtype) {
  if (is_complex(dtype)) return 4;
  if (is_float(dtype)) return 3;
  if (is_signed_integer(dtype)) return 2;
  return is_unsigned_integer(dtype) ? 1 : 0;
}

/// The result of `target op= other`, which as in NumPy keeps the target's shape and dtype.
Array fit_in_place(const Array& result, const Array& target, std::string_view name) {
  if (detail::is_number(target)) return result;
  constexpr std::string_view kFix = "write x = x + y in place of x += y.";
  if (result.shape() != target.shape()) {
    throw Error(ErrorKind::value,
                std::string(name) + ": an in-place operator would change the array's shape.", kFix);
  }
  if (kind_rank(result.dtype()) > kind_rank(target.dtype())) {
    throw Error(ErrorKind::type,
                std::string(name) + ": a " + std::string(name_of(result.dtype())) +
                    " result does not fit in place in an array of " +
                    std::string(name_of(target.dtype())) + ".",
                kFix);
  }
  return astype(result, target.dtype());
}

Array apply(const char* name, Binary function, nb::handle left, nb::handle right) {
  const std::array arguments{left, right};
  const Call call{.name = name, .arguments = arguments};
  const Operand a = convert(left, call, As<Operand>{});
  const Operand b = convert(right, call, As<Operand>{});
  return without_gil([&] { return function(a, b); });
}

/// Whether to leave an operator to the other operand's `method`. Where there is none, or only that
/// of a built-in type, our own error says more than Python's would.
bool defers_to(nb::handle other, const std::string& method) {
  if (is_array_like(other)) return false;
  return method == "__eq__" || method == "__ne__" ||
         (PyType_HasFeature(Py_TYPE(other.ptr()), Py_TPFLAGS_HEAPTYPE) != 0 &&
          nb::hasattr(other.type(), method.c_str()));
}

void define_forward(ArrayClass& type, const char* name, Binary function, const std::string& method,
                    const std::string& mirror) {
  const auto forward = [=](nb::handle self, nb::handle other) -> nb::object {
    if (defers_to(other, mirror)) return nb::not_implemented();
    return to_python(apply(name, function, self, other));
  };
  type.def(method.c_str(), forward, nb::arg().none());
}

/// Defines `__stem__`, `__rstem__` and `__istem__`.
void define_arithmetic(ArrayClass& type, const std::string& stem, const char* name,
                       Binary function) {
  const std::string reflected = "__r" + stem + "__";
  define_forward(type, name, function, "__" + stem + "__", reflected);
  const auto backward = [=](nb::handle self, nb::handle other) {
    return to_python(apply(name, function, other, self));
  };
  type.def(reflected.c_str(), backward, nb::arg().none());
  const auto in_place = [=](nb::handle self, nb::handle other) -> nb::object {
    if (defers_to(other, reflected)) return nb::not_implemented();
    auto& target = nb::cast<ArrayObject&>(self);
    const Array before = target.value;
    const Array result = apply(name, function, self, other);
    target.assign(without_gil([&] { return fit_in_place(result, before, name); }));
    return nb::borrow(self);
  };
  type.def(("__i" + stem + "__").c_str(), in_place, nb::arg().none());
}

void define_unary(ArrayClass& type, const char* method, Array (*function)(const Array&)) {
  type.def(method, [function](const ArrayObject& self) {
    return to_python(without_gil([function, x = self.value] { return function(x); }));
  });
}

Array matmul_operands(const Operand& a, const Operand& b) {
  if (a.scalar() != nullptr || b.scalar() != nullptr) {
    throw Error(ErrorKind::value, "matmul: an operand is a number, which has no axes.",
                "use * to scale an array.");
  }
  return matmul(a.array(), b.array());
}

void define_operators(ArrayClass& type) {
  define_arithmetic(type, "add", "add", add);
  define_arithmetic(type, "sub", "subtract", subtract);
  define_arithmetic(type, "mul", "multiply", multiply);
  define_arithmetic(type, "truediv", "divide", divide);
  define_arithmetic(type, "floordiv", "floor_divide", floor_divide);
  define_arithmetic(type, "mod", "remainder", remainder);
  define_arithmetic(type, "pow", "pow", pow);
  define_arithmetic(type, "matmul", "matmul", matmul_operands);
  define_arithmetic(type, "and", "bitwise_and", bitwise_and);
  define_arithmetic(type, "or", "bitwise_or", bitwise_or);
  define_arithmetic(type, "xor", "bitwise_xor", bitwise_xor);
  define_arithmetic(type, "lshift", "bitwise_left_shift", bitwise_left_shift);
  define_arithmetic(type, "rshift", "bitwise_right_shift", bitwise_right_shift);
  define_forward(type, "equal", equal, "__eq__", "__eq__");
  define_forward(type, "not_equal", not_equal, "__ne__", "__ne__");
  define_forward(type, "less", less, "__lt__", "__gt__");
  define_forward(type, "less_equal", less_equal, "__le__", "__ge__");
  define_forward(type, "greater", greater, "__gt__", "__lt__");
  define_forward(type, "greater_equal", greater_equal, "__ge__", "__le__");
  define_unary(type, "__neg__", negative);
  define_unary(type, "__pos__", positive);
  define_unary(type, "__abs__", abs);
  define_unary(type, "__invert__", bitwise_invert);
}

nb::object subscript(nb::handle self, nb::handle key) {
  const Call call{.name = "index", .arguments = {&self, 1}};
  const auto subscripts = convert(key, call, As<std::vector<Subscript>>{});
  const Array x = nb::cast<const ArrayObject&>(self).value;
  return to_python(without_gil([&] { return get_item(x, subscripts); }));
}

void assign_subscript(nb::handle self, nb::handle key, nb::handle value) {
  const Call call{.name = "assign", .arguments = {&self, 1}};
  auto& target = nb::cast<ArrayObject&>(self);
  const auto subscripts = convert(key, call, As<std::vector<Subscript>>{});
  // Numbers in a list go straight to the target's dtype, and not by way of float32.
  const nb::object source =
      PyList_Check(value.ptr()) || PyTuple_Check(value.ptr())
          ? package().asarray(value, to_python(call.device()), to_python(target.value.dtype()))
          : nb::borrow(value);
  const Operand operand = convert(source, call, As<Operand>{});
  const Array x = target.value;
  target.assign(without_gil([&] { return set_item(x, subscripts, operand); }));
}

}  // namespace

ArrayObject* as_array_object(nb::handle object) {
  if (Py_TYPE(object.ptr()) != array_type() || !nb::inst_ready(object)) return nullptr;
  return nb::inst_ptr<ArrayObject>(object);
}

void define_array(nb::module_& module) {
  ArrayClass type(module, "Array", nb::is_final(), nb::is_weak_referenceable(),
                  "An n-dimensional value, computed when it is first read.\n\n"
                  "`x[i] = v` and `x += v` give the object `x` a new value. Slices taken earlier "
                  "keep the old one.");
  array_type() = reinterpret_cast<PyTypeObject*>(type.ptr());
  type.def_prop_ro(
      "shape", [](const ArrayObject& x) { return to_python(x.value.shape()); },
      "The extent of each axis.");
  type.def_prop_ro(
      "dtype", [](const ArrayObject& x) { return to_python(x.value.dtype()); },
      "The type of the elements.");
  type.def_prop_ro(
      "device", [](const ArrayObject& x) { return to_python(x.value.device()); },
      "Where the array lives.");
  type.def_prop_ro(
      "ndim", [](const ArrayObject& x) { return x.value.ndim(); }, "The number of axes.");
  type.def_prop_ro(
      "size", [](const ArrayObject& x) { return x.value.size(); }, "The number of elements.");
  type.def("__getitem__", subscript, nb::arg().none());
  type.def("__setitem__", assign_subscript, nb::arg().none(), nb::arg().none());
  define_operators(type);

  module.def("from_buffer", from_buffer);
  module.def("copy_to_buffer", copy_to_buffer);
  module.def("call_with_default_flags", call_with_default_flags);
  define(module, "to_device", +[](const Array& x, Device device) { return x.to_device(device); });
}

}  // namespace samebits::python
