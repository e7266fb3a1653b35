// Artifacts, targets, tuning, and a device's memory and streams.

#include "artifacts.h"

#include <samebits/embed.h>
#include <samebits/export.h>
#include <samebits/tuning.h>

#include <bit>

namespace samebits::python {
namespace {

struct LoadedProgram {
  Artifact artifact;
  Device device;
  Function function;
};

nb::list ports_of(const std::vector<Port>& ports) {
  nb::list list;
  for (const Port& port : ports) {
    Shape shape = port.shape;
    for (size_t axis = 0; axis < port.open.size(); ++axis)
      shape[axis] = port.open[axis] < 0 ? shape[axis] : -1;
    list.append(nb::make_tuple(to_python(port.name), to_python(port.dtype), to_python(shape)));
  }
  return list;
}

nb::tuple load_artifact(const nb::bytes& path, nb::handle name) {
  const std::string file(path.c_str(), path.size());
  const auto device =
      convert(name, {.name = "load_program", .arguments = {}}, As<std::optional<Device>>{});
  LoadedProgram program = without_gil([&] {
    const Artifact artifact(file);
    const Device chosen = device ? *device : artifact.find_device();
    return LoadedProgram{artifact, chosen, artifact.load(chosen)};
  });
  const Artifact artifact = program.artifact;
  const Device chosen = program.device;
  return nb::make_tuple(nb::cast(std::move(program)), to_python(chosen),
                        ports_of(artifact.inputs()), ports_of(artifact.outputs()),
                        to_python(artifact.notes()), to_python(artifact.needs().json()));
}

nb::object call_program(const LoadedProgram& program, nb::handle arrays) {
  const auto arguments =
      convert(arrays, {.name = "program", .arguments = {}}, As<std::vector<Array>>{});
  return to_python(without_gil([&] { return program.function(arguments); }));
}

nb::object explain_program(const LoadedProgram& program) {
  return to_python(without_gil([&] { return program.artifact.explain(); }));
}

nb::object lacking_on(const nb::dict& fields, nb::handle name) {
  const Call call{.name = "lacking_on", .arguments = {}};
  TargetProfile profile{
      .backend = convert(fields["backend"], call, As<std::string>{}),
      .dtypes = convert(fields["dtypes"], call, As<std::vector<DType>>{}),
      .subgroup_sizes = convert(fields["subgroup_sizes"], call, As<std::vector<int>>{}),
      .vector_bits = convert(fields["vector_bits"], call, As<int>{})};
  for (const auto [key, value] : nb::dict(fields["features"]))
    profile.features[convert(key, call, As<std::string>{})] = convert(value, call, As<bool>{});
  for (const auto [key, value] : nb::dict(fields["limits"]))
    profile.limits[convert(key, call, As<std::string>{})] = convert(value, call, As<int64_t>{});
  return to_python(profile.lacking_on(convert(name, call, As<Device>{})));
}

void set_stream(Device device, std::optional<uint64_t> stream) {
  stream ? use_stream(device, std::bit_cast<Stream>(*stream)) : use_own_stream(device);
}

}  // namespace

nb::object to_python(const Explanation& explanation) {
  nb::list kernels;
  for (const KernelReport& kernel : explanation.kernels) {
    kernels.append(nb::make_tuple(to_python(kernel.name), to_python(kernel.source),
                                  to_python(kernel.tile), kernel.flop, kernel.bytes,
                                  to_python(kernel.checks), to_python(kernel.operations)));
  }
  return nb::make_tuple(kernels, to_python(explanation.table()), to_python(explanation.rules),
                        to_python(explanation.svg()));
}

void define_artifacts(nb::module_& module) {
  nb::class_<LoadedProgram>(module, "LoadedProgram")
      .def("call", call_program)
      .def("explain", explain_program);
  module.def("load_program", load_artifact, nb::arg(), nb::arg().none());
  module.def("lacking_on", lacking_on, nb::arg(), nb::arg().none());
  define(module, "target_names", target_names);
  define(
      module, "target_profile",
      +[](const std::string& name) { return TargetProfile::named(name).json(); });
  define(module, "device_profile", +[](Device device) { return TargetProfile::of(device).json(); });
  define(module, "tuning", tuning);
  define(module, "pin_tuning", pin_tuning);
  define(module, "set_memory_limit", set_memory_limit);
  define(module, "use_stream", set_stream);
}

}  // namespace samebits::python
