#include <samebits/onnx.h>

#include "artifacts.h"

namespace samebits::python {
namespace {

constexpr Call kCall = {.name = "model", .arguments = {}};

nb::list ports_of(const std::vector<onnx::Port>& ports) {
  nb::list list;
  for (const onnx::Port& port : ports) {
    nb::list shape;
    for (const auto& [extent, name] : port.shape.value_or(std::vector<onnx::Dimension>()))
      shape.append(extent >= 0 ? to_python(extent) : to_python(name));
    list.append(nb::make_tuple(to_python(port.name),
                               port.dtype ? to_python(*port.dtype) : nb::none(),
                               port.shape ? nb::object(shape) : nb::none()));
  }
  return list;
}

onnx::Model load_file(const nb::bytes& path) {
  const std::string file(path.c_str(), path.size());
  return without_gil([&] { return onnx::Model(file); });
}

onnx::Model load_content(const nb::bytes& content) {
  const auto bytes = std::as_bytes(std::span(content.c_str(), content.size()));
  return without_gil([&] { return onnx::Model(bytes); });
}

nb::tuple describe(const onnx::Model& model) {
  return nb::make_tuple(ports_of(model.inputs()), ports_of(model.outputs()), model.opset());
}

nb::object call_model(const onnx::Model& model, nb::handle given) {
  const auto inputs = convert(given, kCall, As<onnx::Arrays>{});
  return to_python(without_gil([&] { return model(inputs); }));
}

nb::object explain_model(const onnx::Model& model, nb::handle given) {
  const auto inputs = convert(given, kCall, As<onnx::Arrays>{});
  return to_python(without_gil([&] { return model.explain(inputs); }));
}

void compile_model(const onnx::Model& model, nb::handle given, const nb::tuple& options) {
  const auto inputs = convert(given, kCall, As<onnx::Arrays>{});
  const auto path = convert(options[0], kCall, As<std::string>{});
  const auto target = convert(options[1], kCall, As<std::string>{});
  const auto open = convert(options[2], kCall, As<std::vector<std::string>>{});
  without_gil([&] { return model.compile(inputs, path, target, open), true; });
}

}  // namespace

void define_onnx(nb::module_& module) {
  nb::class_<onnx::Model>(module, "OnnxModel")
      .def("describe", describe)
      .def("call", call_model)
      .def("explain", explain_model)
      .def("compile", compile_model);
  module.def("load_onnx_file", load_file);
  module.def("load_onnx_content", load_content);
}

}  // namespace samebits::python
