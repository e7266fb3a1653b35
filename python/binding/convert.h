#pragma once

#include <samebits/nn.h>
#include <samebits/ops.h>

#include <array>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "binding.h"

/// Converts between Python's values and the library's. nanobind's own casters are not used for
/// arguments, because they cannot say which argument is wrong or how to fix it.
namespace samebits::python {

/// The call whose arguments are being converted.
struct Call {
  std::string_view name;
  std::span<const nb::handle> arguments;

  /// Where host data goes: to the device of the first array argument, else to the default.
  [[nodiscard]] Device device() const;
  /// Throws a type error: `found` should have been `wanted`, such as "an integer".
  [[noreturn]] void reject(nb::handle found, std::string_view wanted) const;
};

/// Whether `asarray` may take the object.
bool is_array_like(nb::handle object);

template <typename T>
using As = std::type_identity<T>;

bool convert(nb::handle object, const Call& call, As<bool> /*type*/);
int convert(nb::handle object, const Call& call, As<int> /*type*/);
int64_t convert(nb::handle object, const Call& call, As<int64_t> /*type*/);
uint64_t convert(nb::handle object, const Call& call, As<uint64_t> /*type*/);
double convert(nb::handle object, const Call& call, As<double> /*type*/);
/// From str or bytes.
std::string convert(nb::handle object, const Call& call, As<std::string> /*type*/);
std::string convert(nb::handle object, const Call& call, As<std::string_view> /*type*/);
DType convert(nb::handle object, const Call& call, As<DType> /*type*/);
/// None is the default device.
Device convert(nb::handle object, const Call& call, As<Device> /*type*/);
Scalar convert(nb::handle object, const Call& call, As<Scalar> /*type*/);
Array convert(nb::handle object, const Call& call, As<Array> /*type*/);
Operand convert(nb::handle object, const Call& call, As<Operand> /*type*/);
Axes convert(nb::handle object, const Call& call, As<Axes> /*type*/);
PadWidth convert(nb::handle object, const Call& call, As<PadWidth> /*type*/);
nn::Pair convert(nb::handle object, const Call& call, As<nn::Pair> /*type*/);
/// From one number, or for each axis one or a pair.
nn::Padding convert(nb::handle object, const Call& call, As<nn::Padding> /*type*/);
/// From what stands between the brackets of `x[...]`.
std::vector<Subscript> convert(nb::handle object, const Call& call,
                               As<std::vector<Subscript>> /*type*/);
std::map<std::string, Array> convert(nb::handle object, const Call& call,
                                     As<std::map<std::string, Array>> /*type*/);

/// The items of a sequence. If `or_one`, anything else counts as a sequence of itself.
nb::tuple items_of(nb::handle object, const Call& call, bool or_one);

template <typename T>
std::optional<T> convert(nb::handle object, const Call& call, As<std::optional<T>> /*type*/) {
  if (object.is_none()) return std::nullopt;
  return convert(object, call, As<T>{});
}

template <typename T>
std::vector<T> convert(nb::handle object, const Call& call, As<std::vector<T>> /*type*/) {
  std::vector<T> values;
  for (const nb::handle item : items_of(object, call, std::is_integral_v<T>)) {
    values.push_back(convert(item, call, As<T>{}));
  }
  return values;
}

nb::object to_python(bool value);
nb::object to_python(int64_t value);
nb::object to_python(const std::string& text);
nb::object to_python(DType dtype);
nb::object to_python(Device device);
nb::object to_python(Array array);
nb::object to_python(const Shape& shape);
nb::object to_python(const std::map<std::string, Array>& arrays);

template <typename T>
nb::object to_python(const std::vector<T>& values) {
  nb::list list;
  for (const T& value : values) list.append(to_python(value));
  return list;
}

template <typename>
using HandleFor = nb::handle;

/// Exposes a function of the library, with all its parameters positional and required. `name` is
/// also what errors about its arguments call it.
template <typename Result, typename... Parameters>
void define(nb::module_& module, const char* name, Result (*function)(Parameters...)) {
  const auto call_function = [name, function](HandleFor<Parameters>... objects) -> nb::object {
    const std::array<nb::handle, sizeof...(objects)> arguments{objects...};
    [[maybe_unused]] const Call call{.name = name, .arguments = arguments};
    const std::tuple<decltype(convert(objects, call, As<std::decay_t<Parameters>>{}))...> values{
        convert(objects, call, As<std::decay_t<Parameters>>{})...};
    if constexpr (std::is_void_v<Result>) {
      without_gil([&] { return std::apply(function, values), true; });
      return nb::none();
    } else {
      return to_python(without_gil([&] { return std::apply(function, values); }));
    }
  };
  module.def(name, call_function, (static_cast<void>(As<Parameters>{}), nb::arg().none())...);
}

}  // namespace samebits::python
