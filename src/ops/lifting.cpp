#include "ops/lifting.h"

#include <memory>
#include <utility>

#include "graph/store.h"
#include "ops/views.h"

namespace samebits::ops {
namespace {

/// A launch has little room for arguments, so a body's further floats are compiled in.
constexpr int kMaxBodyScalars = 64;

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Index shifted(Index index, size_t axes) {
  for (IndexTerm& term : index.terms) {
    if (term.quotient) {
      term.quotient = std::make_shared<const IndexQuotient>(
          IndexQuotient{shifted(term.quotient->dividend, axes), term.quotient->divisor});
    } else {
      term.variable += static_cast<int32_t>(axes);
    }
  }
  return index;
}

}  // namespace

Recipe::Recipe(const Array& x) : shape(x.shape()), view(lazy::view_behind(x)), device(x.device()) {
  lazy::Origin origin = lazy::origin_of(x);
  node = origin.node;
  operands = std::move(origin.operands);
}

Array Recipe::build() const {
  const Math tier(node.tier);
  const auto& [a, b, c] = operands;
  const auto axis = static_cast<int>(node.payload);
  switch (node.kind) {
    case NodeKind::input: lazy::refuse_escaped_value();
    case NodeKind::constant: return lazy::constant(node.payload, node.dtype, shape, device);
    case NodeKind::scalar: return lazy::scalar(node.payload, node.dtype, shape, device);
    case NodeKind::iota: return lazy::iota(shape[0], node.dtype, device);
    case NodeKind::view: return lazy::view(a, shape, view.value());
    case NodeKind::state: return lazy::state(a, axis, shape[axis], unknowns);
    case NodeKind::update: return lazy::update(a, b, c);
    case NodeKind::loop: return lazy::loop(a, b, node.payload);
    case NodeKind::reduce: return lazy::reduce(node.operation, a, node.payload);
    case NodeKind::scan: return lazy::scan(node.operation, a, node.payload);
    case NodeKind::dot: return lazy::dot(a, b, node.payload);
    case NodeKind::gather: return lazy::gather(a, b, axis);
    case NodeKind::decay: return lazy::decay(a, b, node.payload);
    case NodeKind::map: break;
  }
  const Array result = lazy::map(node.operation, node.dtype, a, b, c);
  return node.payload == 0 ? result : lazy::marked(result, node.payload);
}

void Lifting::bind(const Array& variable, Array value) {
  lifted_.emplace(ArrayAccess::id(variable), std::move(value));
}

void Lifting::bind_to_axis(const Array& variable, size_t axis) {
  bind(variable,
       lazy::view(lazy::draft_iota(axes_[axis], variable.device()), axes_, {{coordinate(axis)}}));
}

std::vector<Array> Lifting::run(std::span<const Array> roots) {
  for (const Array& x : lazy::dependents(roots, variables_)) {
    if (!lifted_.contains(ArrayAccess::id(x))) bind(x, lift(x));
  }
  std::vector<Array> results;
  for (const Array& root : roots) results.push_back(operand(root));
  return results;
}

Array Lifting::lift(const Array& x) {
  Recipe recipe(x);
  Node& node = recipe.node;
  for (int i = 0; i < operand_count(node); ++i) {
    Array& each = recipe.operands.at(i);
    const bool is_table =
        node.kind == NodeKind::gather && i == 0 && (lazy::unknowns_of(each) & variables_) == 0;
    each = is_table ? repeated(each, Shape(axes_.size(), 1)) : operand(each);
  }
  recipe.shape = joined(axes_, recipe.shape);
  recipe.unknowns = (lazy::unknowns_of(x) & ~variables_) | loop_.value_or(0);
  if (recipe.view) {
    View view = identity_view(axes_.size());
    for (const Index& index : recipe.view->coordinates) {
      view.coordinates.push_back(shifted(index, axes_.size()));
    }
    for (const Index& index : recipe.view->conditions) {
      view.conditions.push_back(shifted(index, axes_.size()));
    }
    recipe.view = std::move(view);
  }
  if (node.kind == NodeKind::state || node.kind == NodeKind::gather) node.payload += axes_.size();
  if (loop_ && (node.kind == NodeKind::map || node.kind == NodeKind::loop)) {
    node.payload |= kStepwise;
  }
  return recipe.build();
}

/// A node that has been lifted, or else one that is the same all along the new axes.
Array Lifting::operand(const Array& x) {
  if (const auto known = lifted_.find(ArrayAccess::id(x)); known != lifted_.end()) {
    return known->second;
  }
  Recipe recipe(x);
  NodeKind& kind = recipe.node.kind;
  if (kind == NodeKind::scalar && loop_ && ++scalars_ > kMaxBodyScalars) kind = NodeKind::constant;
  recipe.shape = joined(axes_, x.shape());
  const bool is_uniform = kind == NodeKind::constant || kind == NodeKind::scalar;
  return lifted_[ArrayAccess::id(x)] = is_uniform ? recipe.build() : repeated(x, axes_);
}

Array Lifting::repeated(const Array& x, const Shape& axes) const {
  View view;
  for (size_t axis = 0; axis < x.shape().size(); ++axis) {
    view.coordinates.push_back(coordinate(axes_.size() + axis));
  }
  return view_of(x, joined(axes, x.shape()), view);
}

}  // namespace samebits::ops
