#include <samebits/error.h>

#include <algorithm>
#include <new>
#include <utility>

#include "interp/graph_interpreter.h"
#include "runtime/context.h"
#include "runtime/planner.h"
#include "runtime/program.h"
#include "runtime/storage.h"

namespace samebits {
namespace {

/// The part of a Graph that one node depends on, with that node as its output.
Graph subgraph(const Graph& graph, NodeId output) {
  std::vector<bool> is_used(output + 1);
  is_used[output] = true;
  for (NodeId id = output + 1; id-- > 0;) {
    const Node& node = graph.nodes[id];
    for (int i = 0; is_used[id] && i < operand_count(node); ++i) is_used[node.operands[i]] = true;
  }
  Graph part = {.shapes = graph.shapes, .views = graph.views};
  std::vector<NodeId> renamed(output + 1);
  for (NodeId id = 0; id <= output; ++id) {
    if (!is_used[id]) continue;
    Node node = graph.nodes[id];
    for (int i = 0; i < operand_count(node); ++i) node.operands[i] = renamed[node.operands[i]];
    renamed[id] = static_cast<NodeId>(part.nodes.size());
    part.nodes.push_back(node);
  }
  part.outputs = {renamed[output]};
  return part;
}

/// The "reference" device keeps its buffers in host memory.
class ReferenceProgram final : public Program {
 public:
  ReferenceProgram(Context& context, MergedGraph merged, std::vector<PlanBuffer> buffers)
      : Program(merged, buffers),
        context_(context),
        graph_(std::move(merged.graph)),
        buffers_(std::move(buffers)) {}

  void run(std::span<Buffer> buffers, std::span<const Bits> scalars,
           const std::vector<bool>& /*keep*/) const override {
    const size_t input_count = buffers.size() - graph_.outputs.size();
    std::vector<const std::byte*> inputs;
    bool has_spoiled_input = false;
    for (const Buffer& input : buffers.first(input_count)) {
      inputs.push_back(static_cast<const std::byte*>(input->memory()));
      has_spoiled_input |= input->faults().occurred();
    }
    const std::span<Buffer> outputs = buffers.subspan(input_count);
    for (size_t i = input_count; i < buffers.size(); ++i) {
      if (!buffers[i]) buffers[i] = std::make_shared<Storage>(context_.pool, buffers_[i].bytes);
    }
    const Interpretation result = interpret_or_refuse(graph_, inputs, scalars);
    for (size_t i = 0; i < outputs.size(); ++i) {
      context_.backend->upload(outputs[i]->memory(), result.outputs[i]);
      if ((result.fault || has_spoiled_input) && is_spoiled(i, buffers, inputs, scalars)) {
        outputs[i]->include_faults(Faults::certain());
      }
    }
  }

 private:
  static Interpretation interpret_or_refuse(const Graph& graph,
                                            std::span<const std::byte* const> inputs,
                                            std::span<const Bits> scalars) {
    try {
      return interpret(graph, inputs, scalars);
    } catch (const std::bad_alloc&) {
      throw Error(ErrorKind::memory,
                  "out of memory on reference, which stores every intermediate result.",
                  "work on smaller arrays, or on another device.");
    }
  }

  [[nodiscard]] bool is_spoiled(size_t output, std::span<const Buffer> buffers,
                                std::span<const std::byte* const> inputs,
                                std::span<const Bits> scalars) const {
    const Graph part = subgraph(graph_, graph_.outputs[output]);
    const auto is_spoiled_input = [&](const Node& node) {
      return node.kind == NodeKind::input && buffers[node.payload]->faults().occurred();
    };
    return std::ranges::any_of(part.nodes, is_spoiled_input) ||
           interpret_or_refuse(part, inputs, scalars).fault;
  }

  Context& context_;
  Graph graph_;
  std::vector<PlanBuffer> buffers_;
};

}  // namespace

std::shared_ptr<const Program> reference_program(Context& context, MergedGraph merged) {
  Graph& graph = merged.graph;
  std::erase_if(graph.outputs, [&](NodeId id) { return graph.nodes[id].kind == NodeKind::input; });
  std::vector<PlanBuffer> buffers = input_buffers(graph);
  for (const NodeId output : graph.outputs) buffers.push_back(buffer_for(graph, output));
  return std::make_shared<ReferenceProgram>(context, std::move(merged), std::move(buffers));
}

}  // namespace samebits
