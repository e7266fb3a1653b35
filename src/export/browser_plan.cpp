#include "export/browser_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>

#include "base/error.h"
#include "emit/wgsl/wgsl.h"
#include "runtime/family.h"
#include "runtime/kernel_cache.h"
#include "runtime/planner.h"
#include "runtime/tracing.h"

namespace samebits::browser {
namespace {

constexpr int64_t kMostBufferBytes = int64_t{256} << 20;
constexpr int64_t kPadding = 16;

int64_t padded(int64_t bytes) { return (bytes + kPadding - 1) / kPadding * kPadding; }

void check_dtype(DType dtype, const Shape& shape) {
  if (real_dtype(dtype) != DType::float64) return;
  throw Error(ErrorKind::type,
              fmt::format("export: WebGPU has no float64, and the program has such an array, of "
                          "shape {}.",
                          shape_text(shape)),
              "convert arguments and weights to float32 before the export, and compute in that.");
}

void check_size(int64_t bytes, std::string_view what) {
  if (bytes <= kMostBufferBytes) return;
  throw Error(ErrorKind::memory,
              fmt::format("export: {} takes {} bytes, and a browser's buffer holds {} (256 MiB).",
                          what, bytes, kMostBufferBytes),
              "split the work into smaller arrays, or use a narrower dtype.");
}

void check_stored(const Graph& graph, std::span<const NodeId> nodes) {
  for (const NodeId node : nodes) {
    check_size(buffer_for(graph, node).bytes,
               fmt::format("an array of {} with shape {}", name_of(graph.nodes[node].dtype),
                           shape_text(graph.shape_of(node))));
  }
}

std::vector<Port> ports_of(const std::vector<Array>& arrays) {
  std::vector<Port> ports;
  for (const Array& array : arrays) {
    check_dtype(array.dtype(), array.shape());
    ports.push_back({array.dtype(), array.shape()});
  }
  return ports;
}

/// Adds the kernels of a Graph to a Plan.
class Compiler {
 public:
  Compiler(const Graph& graph, Plan& plan) : graph_(graph), plan_(plan) {}

  /// Returns the checked plan, whose buffers keep their numbers.
  samebits::Plan compile(std::span<const Bits> scalars) {
    for (NodeId node = 0; node < graph_.nodes.size(); ++node) {
      check_dtype(graph_.nodes[node].dtype, graph_.shape_of(node));
    }
    check_stored(graph_, graph_.outputs);
    const std::vector<Fusion> fusions = checked_fusions(graph_, profile_);
    for (const Fusion& fusion : fusions) {
      check_stored(graph_, fusion.inputs);
      check_stored(graph_, fusion.outputs);
    }
    std::vector<const Lowered*> kernels;
    std::vector<const Checked*> checked;
    for (const Fusion& fusion : fusions) {
      kernels.push_back(&kernel_for(fusion));
      checked.push_back(kernels.back()->checked.get());
    }
    samebits::Plan whole = checked_plan(graph_, fusions, checked);
    for (const PlanBuffer& buffer : whole.buffers) add_buffer(buffer.bytes);
    plan_.fault_buffer = add_buffer(kPadding);
    for (size_t i = 0; i < kernels.size(); ++i) add_step(whole.steps[i], *kernels[i], scalars);
    return whole;
  }

 private:
  struct Lowered {
    std::shared_ptr<const Checked> checked;
    wgsl::Placement placement;
    std::vector<wgsl::Shader> stages;
  };

  /// Every size is compiled in: the kernel caches would make that depend on earlier work.
  const Lowered& kernel_for(const Fusion& fusion) {
    std::vector<int64_t> sizes;
    for (const std::vector<NodeId>* nodes : {&fusion.inputs, &fusion.outputs}) {
      for (const NodeId node : *nodes) sizes.push_back(padded(buffer_for(graph_, node).bytes));
    }
    Lowered& kernel = kernels_[fusion.nest][sizes];
    if (kernel.checked) return kernel;
    const auto lower = [&](const std::shared_ptr<const Checked>& checked) {
      check_size(wgsl::scratch_bytes(checked->kernel()), "the working memory of one operation");
      kernel.placement = wgsl::place(*checked, sizes);
      kernel.stages = wgsl::emit(*checked, kernel.placement);
    };
    std::string warning;
    kernel.checked = compile_nest(fusion.nest, profile_, schedule, lower, warning);
    if (!warning.empty()) warn(warning);
    return kernel;
  }

  BufferId add_buffer(int64_t bytes) {
    plan_.buffers.push_back(padded(bytes));
    return static_cast<BufferId>(plan_.buffers.size() - 1);
  }

  size_t add_shader(const std::string& name, const wgsl::Shader& shader) {
    const auto [found, is_new] = shaders_.try_emplace(shader.source, plan_.shaders.size());
    if (is_new) {
      Shader& added = plan_.shaders.emplace_back(name, shader.source);
      for (const wgsl::Binding& each : shader.bindings) added.is_written.push_back(each.is_written);
    }
    return found->second;
  }

  void add_step(const samebits::Step& launch, const Lowered& lowered,
                std::span<const Bits> all_scalars) {
    const Kernel& kernel = lowered.checked->kernel();
    Step step = {.creates = launch.outputs, .frees = launch.dead};
    const auto add_temporary = [&](int64_t bytes) {
      if (bytes == 0) return kNone;
      step.frees.push_back(step.creates.emplace_back(add_buffer(bytes)));
      return step.creates.back();
    };
    const auto& [places, pack_bytes] = lowered.placement;
    const BufferId scratch = add_temporary(wgsl::scratch_bytes(kernel));
    const std::array packs{add_temporary(pack_bytes[0]), add_temporary(pack_bytes[1])};
    std::vector<BufferId> buffers = launch.inputs;
    buffers.insert(buffers.end(), launch.outputs.begin(), launch.outputs.end());
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i].windows > 0) continue;
      const bool is_input = i < launch.inputs.size();
      (is_input ? step.packs : step.unpacks)
          .push_back({buffers[i], packs.at(is_input ? 0 : 1), places[i].offset});
    }
    buffers.insert(buffers.end(), {scratch, plan_.fault_buffer, packs[0], packs[1]});
    const std::vector<Bits> scalars = scalars_of(launch, all_scalars);

    for (size_t i = 0; i < kernel.stages.size(); ++i) {
      const Stage& stage = kernel.stages[i];
      const int64_t blocks = grid_size(kernel.nest, stage, launch.arguments);
      if (blocks == 0) continue;
      Dispatch dispatch = {add_shader(kernel.name, lowered.stages[i]), wgsl::folded_grid(blocks),
                           wgsl::uniform_words(kernel, stage, launch.arguments, scalars, 0)};
      for (const wgsl::Binding& binding : lowered.stages[i].bindings) {
        const BufferId buffer = buffers[binding.buffer];
        const int64_t offset = binding.window * profile_.window_bytes;
        dispatch.windows.push_back(
            {buffer, offset, std::min(plan_.buffers.at(buffer) - offset, profile_.window_bytes)});
      }
      step.dispatches.push_back(std::move(dispatch));
    }
    plan_.steps.push_back(std::move(step));
  }

  const Graph& graph_;
  Plan& plan_;
  Profile profile_ = webgpu_profile({});
  /// By Nest, and then by the size of each buffer.
  std::unordered_map<Nest, std::map<std::vector<int64_t>, Lowered>, HashNest> kernels_;
  std::unordered_map<std::string_view, size_t> shaders_;  ///< By source, which `kernels_` holds.
};

}  // namespace

Plan compile(const Function& function, const std::vector<Array>& arguments) {
  Plan plan = {.inputs = ports_of(arguments)};
  const TracedCall call(function, arguments);
  if (call.results().empty()) {
    throw Error(ErrorKind::value, "export: the function returns no array.",
                "return the arrays that the page is to get.");
  }
  plan.outputs = ports_of(call.results());
  std::vector<Array> roots;
  std::ranges::copy_if(call.results(), std::back_inserter(roots),
                       [](const Array& result) { return result.size() > 0; });
  std::vector<Array> captures;
  const TracedWork work = call.work_for(roots, captures);
  const MergedGraph merged = to_graph(work.structure);
  const samebits::Plan whole = Compiler(merged.graph, plan).compile(work.scalars);

  for (BufferId buffer = 0; buffer < work.inputs.size(); ++buffer) {
    const TraceSource& source = work.inputs[buffer];
    if (source.is_argument) {
      plan.inputs[source.position].buffer = buffer;
    } else {
      plan.weights.push_back({captures[source.position], buffer});
    }
  }
  std::unordered_map<NodeId, BufferId> by_node;
  for (const BufferId buffer : whole.outputs) by_node[whole.buffers[buffer].node] = buffer;
  auto root = work.structure.outputs.begin();
  for (Port& output : plan.outputs) {
    if (element_count(output.shape) > 0) output.buffer = by_node.at(merged.node_of[*root++]);
  }
  return plan;
}

}  // namespace samebits::browser
