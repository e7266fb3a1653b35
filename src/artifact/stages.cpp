#include "artifact/stages.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/parallel.h"
#include "check/check.h"
#include "graph/store.h"
#include "runtime/choices.h"
#include "runtime/kernel_cache.h"
#include "runtime/planner.h"
#include "runtime/targets.h"

namespace samebits::artifact {
namespace {

void check_for_target(const Graph& graph, const Profile& profile) {
  for (const Node& node : graph.nodes) {
    if (node.dtype == DType::float64 && profile.target == Target::webgpu) {
      throw Error(ErrorKind::type, "WebGPU has no float64, and the program has such an array.",
                  "compute in float32, or choose another target.");
    }
    if (node.kind == NodeKind::map && is_rough(node.operation) && profile.target == Target::cpu) {
      throw Error(
          ErrorKind::value,
          "the program is in the tier \"fast\", and has a GPU's approximations, which a CPU lacks.",
          "export its function again for this target.");
    }
  }
}

Stages fuse_at(const Source& source, const Sizes& sizes, const Profile& profile) {
  const Device device("reference");
  std::vector<Array> examples;
  examples.reserve(source.inputs.size() + source.constants.size());
  for (const Port& port : source.inputs)
    examples.push_back(lazy::placeholder(port.dtype, shape_at(port, sizes), device));
  for (const Constant& constant : source.constants)
    examples.push_back(lazy::placeholder(constant.dtype, constant.shape, device));
  const TracedCall traced(
      [&](std::span<const Array> all) {
        return call(source, all.first(source.inputs.size()), all.subspan(source.inputs.size()),
                    device);
      },
      examples);
  std::vector<Array> roots;
  std::ranges::copy_if(traced.results(), std::back_inserter(roots),
                       [](const Array& result) { return result.size() > 0; });
  std::vector<Array> captures;
  Stages stages{profile, traced.work_for(roots, captures)};
  stages.merged = to_graph(stages.work.structure);
  check_for_target(stages.merged.graph, profile);
  stages.fusions = checked_fusions(stages.merged.graph, profile);
  const bool is_example = sizes == example_sizes(source.inputs, sizes.size());
  for (size_t i = 0; is_example && i < source.outputs.size(); ++i) {
    const Array& result = traced.results()[i];
    if (result.dtype() != source.outputs[i].dtype || result.shape() != source.outputs[i].shape)
      reject(fmt::format("output {} is not what its graph gives", i));
  }
  return stages;
}

Stages fuse_example(const Source& source, const Profile& profile) {
  return fuse_at(source, example_sizes(source.inputs, source.size_count()), profile);
}

/// The Nests where each open size is one step away from the export's, if its box has room.
std::vector<Fusion> neighbouring_fusions(const Source& source, const Profile& profile) {
  const Sizes example = example_sizes(source.inputs, source.size_count());
  Sizes sizes = example;
  for (const Case& each : source.cases) {
    for (const Box& box : each.boxes) {
      for (size_t i = 0; i < box.size() && contains(box, example); ++i) {
        const auto [least, most, step] = box[i];
        sizes[i] =
            most - example[i] >= step ? example[i] + step : std::max(example[i] - step, least);
      }
    }
  }
  if (sizes == example) return {};
  return fuse_at(source, sizes, profile).fusions;
}

void plan(const Source& source, Stages& stages) {
  stages.plan = checked_plan(stages.merged.graph, stages.fusions, stages.kernels_by_step());
  std::unordered_map<NodeId, BufferId> by_node;
  for (const BufferId buffer : stages.plan.outputs)
    by_node[stages.plan.buffers[buffer].node] = buffer;
  auto root = stages.work.structure.outputs.begin();
  for (const Port& output : source.outputs) {
    const bool is_empty = element_count(output.shape) == 0;
    stages.results.push_back(is_empty ? kNone : by_node.at(stages.merged.node_of[*root++]));
  }
}

}  // namespace

std::vector<const Checked*> Stages::kernels_by_step() const {
  std::vector<const Checked*> checked;
  checked.reserve(kernel_of_step.size());
  for (const uint32_t kernel : kernel_of_step) checked.push_back(kernels[kernel].get());
  return checked;
}

// The kernel caches have no part in this: they would make it depend on earlier work.
Stages compile_stages(const Source& source, const Profile& profile) {
  Stages stages = fuse_example(source, profile);
  const std::vector<Fusion> neighbours = neighbouring_fusions(source, profile);
  std::unordered_map<Nest, uint32_t, HashNest> numbers;
  for (size_t step = 0; step < stages.fusions.size(); ++step) {
    const Nest& nest = stages.fusions[step].nest;
    SizeHistory history;
    if (step < neighbours.size() && family_key(neighbours[step].nest) == family_key(nest))
      history.observe(neighbours[step].nest);
    const Pattern pattern = history.observe(nest, profile.max_iterations < INT64_MAX).widest;
    const auto [entry, is_new] =
        numbers.try_emplace(with_parameters(nest, pattern), numbers.size());
    stages.kernel_of_step.push_back(entry->second);
    if (!is_new) continue;
    std::string warning;
    const auto lower = [](const std::shared_ptr<const Checked>& checked) { code_of(*checked); };
    stages.kernels.push_back(
        compile_nest(entry->first, profile, schedule, lower, warning, chosen_knobs(profile, nest)));
    if (!warning.empty()) warn(warning);
  }
  plan(source, stages);
  return stages;
}

Stages restore_stages(const Source& source, const Profile& profile, std::vector<Kernel> kernels,
                      std::vector<uint32_t> kernel_of_step) {
  Stages stages = fuse_example(source, profile);
  const std::set<uint32_t> used(kernel_of_step.begin(), kernel_of_step.end());
  if (kernel_of_step.size() != stages.fusions.size() || used.size() != kernels.size() ||
      (!used.empty() && *used.rbegin() >= kernels.size())) {
    reject("its memory plan does not launch each fusion once, and each kernel at least once");
  }
  for (Kernel& kernel : kernels)
    stages.kernels.push_back(std::make_shared<const Checked>(check(std::move(kernel), profile)));
  stages.kernel_of_step = std::move(kernel_of_step);
  for (size_t step = 0; step < stages.fusions.size(); ++step) {
    if (!samebits::bind(*stages.kernels[stages.kernel_of_step[step]], stages.fusions[step].nest))
      reject(fmt::format("the kernel of step {} does not compute that step's part of the graph",
                         step));
  }
  plan(source, stages);
  return stages;
}

TargetProfile needs_of(const Stages& stages) {
  TargetProfile needs = base_needs(stages.profile);
  for (const auto& kernel : stages.kernels) add_needs(*kernel, needs);
  return needs;
}

void reject(std::string_view cause) {
  throw Error(ErrorKind::rejected, fmt::format("{}.", cause), "export the program again.");
}

}  // namespace samebits::artifact
