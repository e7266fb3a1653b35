// `verify`, `explain` and `compile`.

#include <fmt/core.h>
#include <samebits/export.h>
#include <samebits/io.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

#include "ports.h"
#include "progress.h"

namespace samebits::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::array kTiers = {"exact", "tensor", "fast"};

/// An open size is a name such as "n0".
Json shape_of(const Port& port) {
  Json shape = port.shape;
  for (size_t axis = 0; axis < port.open.size(); ++axis) {
    if (port.open[axis] >= 0) shape[axis] = fmt::format("n{}", port.open[axis]);
  }
  return shape;
}

Json ports_json(const std::vector<Port>& ports) {
  Json list = Json::array();
  for (const Port& port : ports)
    list.push_back(
        {{"name", port.name}, {"dtype", name_of(port.dtype)}, {"shape", shape_of(port)}});
  return list;
}

Json summary_of(const Artifact& artifact) {
  Json summary = {{"target", artifact.needs().name},
                  {"tier", kTiers.at(static_cast<size_t>(artifact.tier()))},
                  {"compiler", artifact.compiler()},
                  {"compiled_again", artifact.was_compiled_again()},
                  {"needs", Json::parse(artifact.needs().json())},
                  {"inputs", ports_json(artifact.inputs())},
                  {"outputs", ports_json(artifact.outputs())},
                  {"open_sizes", Json::array()}};
  for (const auto [least, most, step] : artifact.open_sizes())
    summary["open_sizes"].push_back({{"least", least}, {"most", most}, {"step", step}});
  return summary;
}

/// "a, b, c".
std::string joined(const Json& list) {
  std::string text;
  for (const Json& item : list)
    text += (text.empty() ? "" : ", ") + (item.is_string() ? item.get<std::string>() : item.dump());
  return text;
}

void print_summary(const Artifact& artifact) {
  const TargetProfile needs = artifact.needs();
  Json features = Json::array();
  for (const auto& [feature, is_needed] : needs.features) {
    if (is_needed) features.push_back(feature);
  }
  fmt::print("target    {}, tier {}, from samebits {}\nfeatures  {}\n", needs.name,
             kTiers.at(static_cast<size_t>(artifact.tier())), artifact.compiler(),
             features.empty() ? "none" : joined(features));
  for (const auto& [kind, ports] :
       {std::pair("input", &artifact.inputs()), {"output", &artifact.outputs()}}) {
    for (const Port& port : *ports)
      fmt::print("{:<10}{}: {} ({})\n", kind, port.name, name_of(port.dtype),
                 joined(shape_of(port)));
  }
  int number = 0;
  for (const auto [least, most, step] : artifact.open_sizes()) {
    fmt::print("size      n{}: {} to {}{}\n", number++, least, most,
               step == 1 ? "" : fmt::format(" in steps of {}", step));
  }
  if (number > 0)
    fmt::print("\nThe outputs and the kernels are those for the sizes of the export.\n");
}

void print_json(const Json& value) {
  fmt::print("{}\n", value.dump(2, ' ', false, Json::error_handler_t::replace));
}

Json ports_json(const Ports& ports) {
  Json list = Json::array();
  for (const onnx::Port& port : ports) {
    Json shape = port.shape ? Json::array() : Json();
    for (const auto& [extent, name] : port.shape.value_or(std::vector<onnx::Dimension>()))
      shape.push_back(extent < 0 ? Json(name) : Json(extent));
    list.push_back({{"name", port.name},
                    {"dtype", port.dtype ? Json(name_of(*port.dtype)) : Json()},
                    {"shape", shape}});
  }
  return list;
}

void print_summary(const onnx::Model& model) {
  fmt::print("opset     {}\n", model.opset());
  for (const auto& [kind, ports] :
       {std::pair("input", &model.inputs()), {"output", &model.outputs()}}) {
    for (const onnx::Port& port : *ports)
      fmt::print("{:<10}{}: {}\n", kind, port.name, port.type_text());
  }
  std::fflush(stdout);
}

/// Arrays of the right shapes. Only the inputs whose values are compiled in need a file.
Arrays examples_for(const onnx::Model& model, const ProgramRequest& request,
                    Extents defaults = {}) {
  const Arrays given = read_inputs(request.inputs, model.inputs());
  InputRequest inputs = request.inputs;
  inputs.is_random = true;
  Arrays examples = complete_inputs(given, inputs, model.inputs(), std::move(defaults));
  const Ports arguments = model.specialize(examples).ports;
  for (const onnx::Port& port : model.inputs()) {
    if (given.contains(port.name) ||
        std::ranges::count(arguments, port.name, &onnx::Port::name) > 0)
      continue;
    refuse(fmt::format("the input '{}' decides a shape, an axis or a branch", port.name),
           fmt::format("add --input {}=FILE.npy.", port.name));
  }
  return examples;
}

Artifact open_artifact(const ProgramRequest& request, bool has_other_flags) {
  if (has_other_flags || request.tier || !request.inputs.files.empty() ||
      !request.inputs.dimensions.empty()) {
    refuse("an artifact has its shapes, its tier and its target already",
           "leave out --input, --dim, --open, --math and --device, which are for .onnx files.");
  }
  return Artifact(request.path);
}

/// Each gives the plan. The summary goes into `result`, or if that is null to the terminal.
Explanation explain_model(const ExplainRequest& request, Json* result) {
  const onnx::Model model(request.path);
  const Tier tier = request.tier.value_or(Tier::exact);
  const Device device = request.device.empty() ? Device() : Device(request.device);
  if (result == nullptr) {
    print_summary(model);
  } else {
    *result = {{"opset", model.opset()},
               {"device", device.name()},
               {"tier", kTiers.at(static_cast<size_t>(tier))},
               {"inputs", ports_json(model.inputs())},
               {"outputs", ports_json(model.outputs())}};
  }
  const Activity activity("Compiling");
  Arrays examples = examples_for(model, request);
  for (auto& [name, array] : examples) array = array.to_device(device);
  const DefaultDevice chosen(device);
  const Math math(tier);
  return model.explain(examples);
}

Explanation explain_artifact(const ExplainRequest& request, Json* result) {
  const Artifact artifact = open_artifact(request, !request.device.empty());
  if (result == nullptr) print_summary(artifact);
  if (result != nullptr) *result = summary_of(artifact);
  return artifact.explain();
}

void compile_model(const CompileRequest& request) {
  constexpr int64_t kOpenExtent = 8;
  const onnx::Model model(request.path);
  Extents defaults;
  for (const std::string& name : request.open) defaults[name] = kOpenExtent;
  const Activity activity("Compiling");
  const Arrays examples = examples_for(model, request, defaults);
  const Math math(request.tier.value_or(Tier::exact));
  model.compile(examples, request.output, request.target.empty() ? "cpu" : request.target,
                request.open);
}

}  // namespace

ExitStatus verify(const std::string& path, bool json) {
  const Artifact artifact(path);
  const Explanation plan = artifact.explain();
  std::set<std::string> checks;
  for (const KernelReport& kernel : plan.kernels)
    checks.insert(kernel.checks.begin(), kernel.checks.end());
  if (json) {
    Json result = {{"verified", true}, {"launches", plan.kernels.size()}, {"checks", checks}};
    result.update(summary_of(artifact));
    print_json(result);
    return kSuccess;
  }
  fmt::print(
      "{}: verified, {} launches for {}.\nChecked: {}.\n{}\n", path, plan.kernels.size(),
      artifact.needs().name, checks.empty() ? "plan" : joined(checks),
      artifact.was_compiled_again()
          ? fmt::format(
                "It is from samebits {}, so its code is ignored and its graph was compiled again.",
                artifact.compiler())
          : "Its code is what the checked Tile programs emit.");
  return kSuccess;
}

ExitStatus explain(const ExplainRequest& request, bool json) {
  Json result;
  const Explanation plan =
      (is_onnx(request.path) ? explain_model : explain_artifact)(request, json ? &result : nullptr);
  if (!request.svg.empty()) detail::save_text(request.svg, plan.svg(), "explain");
  const auto shown = [&](const KernelReport& kernel) {
    return request.show == "tile" ? kernel.tile : kernel.source;
  };
  if (!json) {
    fmt::print("\n{}", plan.table());
    for (size_t i = 0; i < plan.kernels.size() && !request.show.empty(); ++i)
      fmt::print("\n# {}: {}\n{}", i, plan.kernels[i].name, shown(plan.kernels[i]));
    return kSuccess;
  }
  result["rules"] = plan.rules;
  result["kernels"] = Json::array();
  for (const KernelReport& kernel : plan.kernels) {
    result["kernels"].push_back({{"name", kernel.name},
                                 {"operations", kernel.operations},
                                 {"flop", kernel.flop},
                                 {"bytes", kernel.bytes},
                                 {"checks", kernel.checks}});
    if (!request.show.empty()) result["kernels"].back()[request.show] = shown(kernel);
  }
  print_json(result);
  return kSuccess;
}

ExitStatus compile(const CompileRequest& request, bool json) {
  if (is_onnx(request.path)) {
    compile_model(request);
  } else {
    open_artifact(request, !request.open.empty()).compile(request.output, request.target);
  }
  if (!std::filesystem::is_directory(request.output)) return verify(request.output, json);
  if (json) print_json({{"folder", request.output}});
  if (!json) fmt::print("{}: a folder for a browser.\n", request.output);
  return kSuccess;
}

}  // namespace samebits::cli
