// Devices, scopes, evaluation and files.

#include <samebits/io.h>
#include <samebits/runtime.h>

#include <deque>

#include "convert.h"

namespace samebits::python {
namespace {

struct MathScope {
  explicit MathScope(Tier chosen) : tier(chosen), math(chosen) {}
  Tier tier;
  Math math;
};

/// The `with` blocks that this thread is in. Leaving always ends the innermost, so generators and
/// coroutines that interleave their blocks still end in the state that they began in.
struct Scopes {
  std::deque<DefaultDevice> devices;
  std::deque<MathScope> tiers;
};

Scopes& scopes() {
  thread_local Scopes instance;
  return instance;
}

void enter_device(Device device) { scopes().devices.emplace_back(device); }

void leave_device() {
  if (!scopes().devices.empty()) scopes().devices.pop_back();
}

void enter_math(int64_t tier) { scopes().tiers.emplace_back(static_cast<Tier>(tier)); }

void leave_math() {
  if (!scopes().tiers.empty()) scopes().tiers.pop_back();
}

/// Compares names, so that asking whether a device is "cuda" starts no driver.
nb::object device_equals(Device device, nb::handle other) {
  if (nb::isinstance<Device>(other)) return nb::bool_(device == nb::cast<Device>(other));
  if (!PyUnicode_Check(other.ptr())) return nb::not_implemented();
  const std::string text = convert(other, {.name = "device", .arguments = {}}, As<std::string>{});
  const std::string name = device.name();
  return nb::bool_(text == name || text == name + ":0" || text + ":0" == name);
}

void construct_device(Device* self, nb::handle name) {
  new (self) Device(convert(name, {.name = "Device", .arguments = {}}, As<Device>{}));
}

void define_device(nb::module_& module) {
  const auto name = [](Device device) { return to_python(device.name()); };
  nb::class_<Device>(module, "Device", nb::is_final(),
                     "Where an array lives and its kernels run. It compares equal to its name.")
      .def("__init__", construct_device, nb::arg("name").none() = nb::none())
      .def_prop_ro("name", name, R"(Such as "cpu" or "cuda".)")
      .def_prop_ro(
          "description", [](Device device) { return to_python(device.description()); },
          "The hardware behind the name.")
      .def("__str__", name)
      .def("__repr__", [](Device device) { return to_python("Device('" + device.name() + "')"); })
      .def("__eq__", device_equals, nb::arg().none())
      .def("__hash__", [name](Device device) { return nb::hash(name(device)); })
      .def("__reduce__", [name](Device device) {
        return nb::make_tuple(nb::type<Device>(), nb::make_tuple(name(device)));
      });
}

nb::dict stats_dict() {
  const Stats counts = without_gil(stats);
  nb::dict dict;
  dict["compiled"] = counts.compiled;
  dict["launched"] = counts.launched;
  dict["bytes_in_use"] = counts.bytes_in_use;
  dict["peak_bytes"] = counts.peak_bytes;
  return dict;
}

}  // namespace

Tier current_tier() { return scopes().tiers.empty() ? Tier::exact : scopes().tiers.back().tier; }

void define_runtime(nb::module_& module) {
  define_device(module);
  module.def("suggest_wgpu_library",
             [](const nb::bytes& path) { detail::suggest_wgpu_library(path.c_str()); });
  define(module, "devices", devices);
  define(module, "default_device", enter_device);
  define(module, "leave_device", leave_device);
  define(module, "enter_math", enter_math);
  define(module, "leave_math", leave_math);
  module.def("is_exact", [] { return current_tier() == Tier::exact; });
  define(module, "synchronize", synchronize);
  define(module, "digest", digest);
  module.def("stats", stats_dict);
  define(module, "reset_peak_bytes", reset_peak_bytes);
  define(module, "load_npy", load_npy);
  define(module, "load_safetensors", load_safetensors);
  define(module, "save_npy", static_cast<void (*)(const std::string&, const Array&)>(save));
  define(module, "save_safetensors",
         static_cast<void (*)(const std::string&, const std::map<std::string, Array>&)>(save));
}

}  // namespace samebits::python
