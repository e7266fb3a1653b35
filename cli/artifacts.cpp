// `verify`, `explain` and `compile`.

#include <fmt/core.h>
#include <samebits/export.h>
#include <samebits/io.h>

#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "commands.h"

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
  const Artifact artifact(request.path);
  const Explanation plan = artifact.explain();
  if (!request.svg.empty()) detail::save_text(request.svg, plan.svg(), "explain");
  const auto shown = [&](const KernelReport& kernel) {
    return request.show == "tile" ? kernel.tile : kernel.source;
  };
  if (!json) {
    print_summary(artifact);
    fmt::print("\n{}", plan.table());
    for (size_t i = 0; i < plan.kernels.size() && !request.show.empty(); ++i)
      fmt::print("\n# {}: {}\n{}", i, plan.kernels[i].name, shown(plan.kernels[i]));
    return kSuccess;
  }
  Json result = summary_of(artifact);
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
  Artifact(request.path).compile(request.output, request.target);
  return verify(request.output, json);
}

}  // namespace samebits::cli
