#include "runtime/program.h"

#include <algorithm>
#include <utility>

#include "base/locks.h"
#include "runtime/choices.h"
#include "runtime/context.h"

namespace samebits {

Program::Program(const MergedGraph& merged, std::span<const PlanBuffer> buffers)
    : buffer_count_(buffers.size()), epoch_(choices_epoch()), rules_(rules_of(merged.graph)) {
  std::vector<BufferId> by_node(merged.graph.nodes.size(), kNone);
  for (BufferId buffer = 0; buffer < buffers.size(); ++buffer) {
    by_node[buffers[buffer].node] = buffer;
  }
  buffer_of_.reserve(merged.node_of.size());
  for (const NodeId node : merged.node_of) buffer_of_.push_back(by_node[node]);
}

bool Program::is_outdated() const { return epoch_ != choices_epoch(); }

std::set<std::string_view> rules_of(const Graph& graph) {
  std::set<std::string_view> rules;
  for (const Node& node : graph.nodes) {
    if (node.tier != Tier::fast) continue;
    if (node.kind == NodeKind::map && is_rough(node.operation)) rules.insert("approximate");
    if (has_mark(node, kAttention)) rules.insert("attention");
    if (has_mark(node, kContracted)) rules.insert("contract");
    if (has_mark(node, kAnyOrder)) rules.insert("tensor_cores");
  }
  return rules;
}

std::shared_ptr<const Program> program_for(Context& context, const Structure& structure) {
  const size_t hash = HashStructure()(structure);
  {
    const auto lock = lock_table(Table::caches);
    const auto* const found = context.programs.find(structure, hash);
    if (found != nullptr && !(*found)->is_outdated()) return *found;
  }
  MergedGraph merged = to_graph(structure);
  const std::shared_ptr<const Program> program = context.is_reference
                                                     ? reference_program(context, std::move(merged))
                                                     : compile_program(context, merged);
  Structure key = structure;
  ProgramCache::Entries evicted;
  std::shared_ptr<const Program> outdated;
  const auto lock = lock_table(Table::caches);
  if (auto* const found = context.programs.find(structure, hash)) {
    if ((*found)->is_outdated()) outdated = std::exchange(*found, program);
    return *found;
  }
  const size_t weight = std::max(structure.nodes.size(), kCachedNodes / kCachedPrograms);
  return context.programs.insert(std::move(key), program, weight, evicted);
}

}  // namespace samebits
