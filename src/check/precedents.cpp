#include "check/precedents.h"

#include <algorithm>
#include <functional>

#include "base/hash.h"

namespace samebits::checker {
namespace {

/// Trying more would make the time quadratic where many fusions differ in details alone.
constexpr size_t kMostAlike = 8;

size_t outline_of(const Nest& nest) {
  Hasher hasher;
  hasher.add(nest.expressions.size(), nest.outputs.size(), nest.input_count, nest.scalar_count);
  for (const Axis& axis : nest.axes) hasher.add(axis.extent.value);
  return hasher.value();
}

bool is_same_index(const Index& a, const Index& b) {
  const auto is_same_term = [](const IndexTerm& x, const IndexTerm& y) {
    if (x.coefficient != y.coefficient || x.variable != y.variable) return false;
    if (!x.quotient || !y.quotient) return x.quotient == y.quotient;
    return x.quotient->divisor == y.quotient->divisor &&
           is_same_index(x.quotient->dividend, y.quotient->dividend);
  };
  return a.constant == b.constant && std::ranges::equal(a.terms, b.terms, is_same_term);
}

bool is_same_frame(const std::vector<Index>& a, const std::vector<Index>& b) {
  return std::ranges::equal(a, b, is_same_index);
}

}  // namespace

void Precedents::add(const Fusion& shown, Premises premises) {
  // A node gets its image from a user, which comes later.
  std::ranges::sort(premises.followed, std::greater());
  std::vector<Proof>& alike = proofs_[outline_of(shown.nest)];
  if (alike.size() == kMostAlike) alike.erase(alike.begin());
  alike.push_back({&shown, std::move(premises)});
}

bool Precedents::cover(const Fusion& fusion) {
  return std::ranges::any_of(proofs_[outline_of(fusion.nest)],
                             [&](const Proof& proof) { return carries_over(proof, fusion); });
}

bool Precedents::carries_over(const Proof& proof, const Fusion& fusion) {
  const Fusion& shown = *proof.fusion;
  ++attempt_;
  const auto carry_node = [&](NodeId node, NodeId image) { return carry(node, image); };
  const auto is_passed = [&](const std::pair<NodeId, uint32_t>& scalar) {
    return graph_.nodes[images_[scalar.first].node].payload == fusion.scalars[scalar.second];
  };
  return fusion.nest == shown.nest && fusion.scalars.size() == shown.scalars.size() &&
         std::ranges::equal(shown.frames, fusion.frames, is_same_frame) &&
         std::ranges::equal(shown.outputs, fusion.outputs, carry_node) &&
         std::ranges::equal(shown.inputs, fusion.inputs, carry_node) &&
         std::ranges::all_of(proof.premises.followed,
                             [&](NodeId node) { return carry_definition(node); }) &&
         std::ranges::all_of(proof.premises.scalars, is_passed);
}

bool Precedents::carry_definition(NodeId node) {
  const auto [image, attempt] = images_[node];
  if (attempt != attempt_) return false;
  const Node& from = graph_.nodes[node];
  const Node& to = graph_.nodes[image];
  if (from.kind != to.kind || from.tier != to.tier || from.operation != to.operation ||
      (from.payload != to.payload && from.kind != NodeKind::scalar)) {
    return false;
  }
  for (int position = operand_count(from); position-- > 0;) {
    const NodeId operand = to.operands.at(position);
    if (operand >= image || !carry(from.operands.at(position), operand)) return false;
  }
  return true;
}

/// Gives the node that image, unless it has another.
bool Precedents::carry(NodeId node, NodeId image) {
  if (node >= images_.size() || image >= images_.size()) return false;
  if (images_[node].attempt == attempt_) return images_[node].node == image;
  images_[node] = {image, attempt_};
  return graph_.nodes[node].dtype == graph_.nodes[image].dtype &&
         graph_.nodes[node].shape == graph_.nodes[image].shape;
}

}  // namespace samebits::checker
