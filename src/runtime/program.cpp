#include "runtime/program.h"

#include <algorithm>
#include <utility>

#include "base/locks.h"
#include "runtime/context.h"

namespace samebits {

Program::Program(const MergedGraph& merged, std::span<const PlanBuffer> buffers)
    : buffer_count_(buffers.size()) {
  std::vector<BufferId> by_node(merged.graph.nodes.size(), kNone);
  for (BufferId buffer = 0; buffer < buffers.size(); ++buffer) {
    by_node[buffers[buffer].node] = buffer;
  }
  buffer_of_.reserve(merged.node_of.size());
  for (const NodeId node : merged.node_of) buffer_of_.push_back(by_node[node]);
  for (const Node& node : merged.graph.nodes) {
    if (node.tier != Tier::fast) continue;
    if (node.kind == NodeKind::map && is_rough(node.operation)) rules_.insert("approximate");
    if (has_mark(node, kAttention)) rules_.insert("attention");
    if (has_mark(node, kContracted)) rules_.insert("contract");
    if (has_mark(node, kAnyOrder)) rules_.insert("tensor_cores");
  }
}

std::shared_ptr<const Program> program_for(Context& context, const Structure& structure) {
  const size_t hash = HashStructure()(structure);
  {
    const auto lock = lock_table(Table::caches);
    if (const auto* const found = context.programs.find(structure, hash)) return *found;
  }
  MergedGraph merged = to_graph(structure);
  const std::shared_ptr<const Program> program = context.is_reference
                                                     ? reference_program(context, std::move(merged))
                                                     : compile_program(context, merged);
  Structure key = structure;
  ProgramCache::Entries evicted;
  const auto lock = lock_table(Table::caches);
  if (const auto* const found = context.programs.find(structure, hash)) return *found;
  const size_t weight = std::max(structure.nodes.size(), kCachedNodes / kCachedPrograms);
  return context.programs.insert(std::move(key), program, weight, evicted);
}

}  // namespace samebits
