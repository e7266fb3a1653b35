// The records after the graph. Of these only the Tile programs are read: the others follow from
// their parents, so they are made again and compared.

#include "artifact/manifest.h"

#include <fmt/core.h>
#include <samebits/error.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/version.h"
#include "emit/cpu/emit.h"
#include "emit/ptx/layout.h"
#include "emit/wgsl/wgsl.h"
#include "runtime/planner.h"
#include "runtime/targets.h"
#include "tile/text.h"

namespace samebits::artifact {
namespace {

constexpr int kDeepest = 16;

Json fusion_record(const Stages& stages) {
  Json record = Json::array();
  for (const Fusion& fusion : stages.fusions) {
    record.push_back({{"inputs", fusion.inputs},
                      {"outputs", fusion.outputs},
                      {"scalars", fusion.scalars},
                      {"nest", to_text(fusion.nest)}});
  }
  return record;
}

Json memory_record(const Stages& stages) {
  Json record = {{"buffers", Json::array()}, {"steps", Json::array()}, {"results", stages.results}};
  for (const PlanBuffer& buffer : stages.plan.buffers) {
    Json fields = {
        {"node", buffer.node}, {"dtype", name_of(buffer.dtype)}, {"bytes", buffer.bytes}};
    const size_t number = record["buffers"].size();
    if (number < stages.work.inputs.size()) fields["input"] = stages.work.inputs[number].position;
    record["buffers"].push_back(fields);
  }
  for (size_t i = 0; i < stages.plan.steps.size(); ++i) {
    const Step& step = stages.plan.steps[i];
    record["steps"].push_back({{"kernel", stages.kernel_of_step[i]},
                               {"inputs", step.inputs},
                               {"outputs", step.outputs},
                               {"frees", step.dead}});
  }
  return record;
}

int64_t scratch_bytes(const Checked& checked) {
  const Kernel& kernel = checked.kernel();
  if (checked.profile().target == Target::cuda) return ptx::lay_out(kernel).scratch_bytes;
  if (checked.profile().target == Target::webgpu) return wgsl::scratch_bytes(kernel);
  return cpu::region_offset(kernel, Space::scratch, kernel.regions.size());
}

Json abi_of(const Checked& checked, const Plan& plan, const Step& step) {
  const Kernel& kernel = checked.kernel();
  Json abi = {{"scratch_bytes", scratch_bytes(checked)},
              {"fault_word", step.can_fault},
              {"parameters", Json::array()},
              {"scalars", Json::array()}};
  for (const auto& [name, buffers] :
       {std::pair("inputs", &step.inputs), {"outputs", &step.outputs}}) {
    abi[name] = Json::array();
    for (const BufferId buffer : *buffers) abi[name].push_back(name_of(plan.buffers[buffer].dtype));
  }
  for (const Axis& axis : kernel.nest.axes) {
    const Size extent = axis.extent;
    abi["extents"].push_back(extent.is_constant() ? Json{{"static", extent.value}}
                                                  : Json{{"parameter", extent.parameter}});
  }
  for (const auto [least, most, divisor] : kernel.nest.parameters)
    abi["parameters"].push_back({least, most, divisor});
  for (const Expression& expression : kernel.nest.expressions) {
    if (expression.kind == ExpressionKind::scalar)
      abi["scalars"][expression.slot] = name_of(expression.dtype);
  }
  for (const Stage& stage : kernel.stages) {
    abi["stages"].push_back({{"lanes", geometry(stage, VariableKind::lane)},
                             {"warps", geometry(stage, VariableKind::warp) +
                                           (has_producer(stage) ? 1 << kProducerWarpBits : 0)},
                             {"cluster", geometry(stage, VariableKind::cluster)},
                             {"persistent", stage.persistent}});
  }
  return abi;
}

Json needs_json(const Checked& checked) {
  TargetProfile needs = base_needs(checked.profile());
  add_needs(checked, needs);
  Json fields = {{"dtypes", Json::array()}, {"features", Json::array()}, {"limits", needs.limits}};
  for (const DType dtype : needs.dtypes) fields["dtypes"].push_back(name_of(dtype));
  for (const auto& [feature, is_needed] : needs.features) {
    if (is_needed) fields["features"].push_back(feature);
  }
  return fields;
}

Json target_record(const Source& source, const Stages& stages) {
  Json record = {{"profile", Json::parse(describe(stages.profile).json())},
                 {"tier", kTiers.at(static_cast<size_t>(source.tier))},
                 {"kernels", Json::array()},
                 {"launches", Json::array()}};
  for (size_t i = 0; i < stages.plan.steps.size(); ++i) {
    const Step& step = stages.plan.steps[i];
    const Checked& checked = *stages.kernels[stages.kernel_of_step[i]];
    const Kernel& kernel = checked.kernel();
    Json& entry = record["kernels"][stages.kernel_of_step[i]];
    if (entry.is_null()) {
      entry = {{"schedule", kernel.name},
               {"code", code_of(checked)},
               {"needs", needs_json(checked)},
               {"abi", abi_of(checked, stages.plan, step)}};
    }
    Json launch = {{"kernel", stages.kernel_of_step[i]},
                   {"arguments", step.arguments},
                   {"scalars", scalars_of(step, stages.work.scalars)}};
    for (const Stage& stage : kernel.stages)
      launch["blocks"].push_back(grid_size(kernel.nest, stage, step.arguments));
    record["launches"].push_back(launch);
  }
  return record;
}

/// Comparing and printing JSON recurse.
void check_depth(const io::InputFile& file, std::string_view text) {
  int64_t depth = 0;
  bool is_quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (letter == '\\') ++i;
    if (letter == '"') is_quoted = !is_quoted;
    if (is_quoted) continue;
    depth += (letter == '[' || letter == '{' ? 1 : 0) - (letter == ']' || letter == '}' ? 1 : 0);
    if (depth > kDeepest)
      file.damaged(fmt::format("its manifest nests more than {} deep", kDeepest));
  }
}

Stages verified_stages(const io::InputFile& file, const Json& manifest, const Source& source,
                       const Profile& profile) {
  std::vector<Kernel> kernels;
  for (const Json& text : list_in(file, manifest.at("tile"), kMostNodes))
    kernels.push_back(parse_kernel(text.get_ref<const std::string&>()));
  std::vector<uint32_t> kernel_of_step;
  for (const Json& step : list_in(file, manifest.at("memory").at("steps"), kMostNodes))
    kernel_of_step.push_back(
        static_cast<uint32_t>(integer_in(file, step.at("kernel"), 0, kMostNodes)));
  Stages stages = restore_stages(source, profile, std::move(kernels), std::move(kernel_of_step));
  if (manifest.at("fusion") != fusion_record(stages))
    reject("its fusion record is not that of its graph");
  if (manifest.at("memory") != memory_record(stages))
    reject("its memory plan is not that of its fusions");
  const Json target = target_record(source, stages);
  const Json& stored = manifest.at("target");
  for (size_t i = 0; i < stages.kernels.size(); ++i) {
    if (stored.at("kernels").at(i).at("code") != target["kernels"][i]["code"])
      reject(fmt::format("the code of kernel {} is not what its checked Tile program emits", i));
  }
  for (const auto& [key, value] : target.items()) {
    if (stored.at(key) != value)
      reject(
          fmt::format("\"{}\" in its target record does not follow from its other records", key));
  }
  return stages;
}

Manifest read_records(const io::InputFile& file, const Json& manifest, std::string_view constants) {
  const int64_t numerics = integer_in(file, manifest.at("numerics"), 1, INT64_MAX);
  if (numerics > kNumericsVersion) {
    file.refuse(fmt::format("it has the newer numerics {}, and this samebits has {}", numerics,
                            kNumericsVersion),
                "upgrade samebits.");
  }
  Manifest result{manifest.at("compiler").get<std::string>(),
                  read_graph_record(file, manifest.at("graph"), constants)};
  if (!problem_with_names(std::vector<Port>{{result.compiler}}).empty())
    file.damaged("its version is not valid");
  const Profile profile =
      named_profile(manifest.at("target").at("profile").at("name").get<std::string>());
  result.stages = result.compiler == compiler_fingerprint()
                      ? verified_stages(file, manifest, result.source, profile)
                      : compile_stages(result.source, profile);
  return result;
}

}  // namespace

std::string manifest_text(const Source& source, const Stages& stages) {
  Json manifest = {{"compiler", compiler_fingerprint()},     {"numerics", kNumericsVersion},
                   {"graph", graph_record(source)},          {"fusion", fusion_record(stages)},
                   {"memory", memory_record(stages)},        {"tile", Json::array()},
                   {"target", target_record(source, stages)}};
  for (const auto& kernel : stages.kernels) manifest["tile"].push_back(to_text(kernel->kernel()));
  try {
    return manifest.dump();
  } catch (const Json::exception&) {
    throw Error(ErrorKind::value, "export: a name or the notes are not UTF-8.",
                "convert them to UTF-8.");
  }
}

Manifest read_manifest(const io::InputFile& file, const Container& container) {
  check_depth(file, container.manifest);
  try {
    return read_records(file, Json::parse(container.manifest), container.constants);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    file.damaged(fmt::format("its manifest is not valid: {}",
                             io::quoted_excerpt(cause.substr(cause.find(' ') + 1))));
  }
}

}  // namespace samebits::artifact
