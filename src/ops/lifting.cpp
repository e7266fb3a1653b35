#include "ops/lifting.h"

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>

#include "graph/store.h"
#include "ops/reads.h"
#include "ops/views.h"

namespace samebits::ops {
namespace {

/// A launch has little room for arguments, so a body's further floats are compiled in.
constexpr int kMaxBodyScalars = 64;

constinit thread_local lazy::Unknowns open_maps = 0;

class MapScope : public lazy::FormulaScope {
 public:
  MapScope() { open_maps |= bit(); }
  ~MapScope() { open_maps &= ~bit(); }
  MapScope(const MapScope&) = delete;
  MapScope& operator=(const MapScope&) = delete;
};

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

/// The rule for arrays that have these further leading axes.
tape::Rule lifted_rule(const tape::Rule& rule, const Shape& axes) {
  return [rule, axes](const tape::Backward& all) {
    constexpr std::array kLists = {&tape::Backward::inputs, &tape::Backward::saved,
                                   &tape::Backward::outputs, &tape::Backward::cotangents};
    tape::Arrays arguments;
    for (const auto list : kLists) std::ranges::copy(all.*list, std::back_inserter(arguments));
    tape::Cotangents cotangents;
    const tape::Arrays lifted = map_over(axes, arguments, [&](const tape::Arrays& elements) {
      tape::Backward one = all;
      size_t next = 0;
      for (const auto list : kLists) {
        for (Array& x : one.*list) x = elements[next++];
      }
      cotangents = rule(one);
      tape::Arrays given;
      for (const tape::Cotangent& each : cotangents) {
        if (each) given.push_back(*each);
      }
      return given;
    });
    size_t next = 0;
    for (tape::Cotangent& each : cotangents) {
      if (each) each = lifted[next++];
    }
    return cotangents;
  };
}

}  // namespace

Recipe::Recipe(const Array& x) : shape(x.shape()), view(lazy::view_behind(x)), device(x.device()) {
  lazy::Origin origin = lazy::origin_of(x);
  node = origin.node;
  operands = std::move(origin.operands);
  is_reshape = tape::is_recording() && lazy::node_at(lazy::id_of(x)).is_reshape;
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
    case NodeKind::view:
      return is_reshape ? lazy::reshape(a, shape) : lazy::view(a, shape, view.value());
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
  // No derivative passes through the body of a loop.
  for (const Array& x : (loop_ ? lazy::dependents : tape::dependents)(roots, variables_)) {
    if (lifted_.contains(ArrayAccess::id(x))) continue;
    if (const auto call = loop_ ? nullptr : tape::call_behind(x)) {
      lift(*call);
    } else {
      bind(x, lift(x));
    }
  }
  std::vector<Array> results;
  for (const Array& root : roots) results.push_back(operand(root));
  return results;
}

void Lifting::lift(const tape::Call& call) {
  tape::Call lifted = call;
  for (tape::Arrays* list : {&lifted.inputs, &lifted.saved, &lifted.values}) {
    for (Array& x : *list) x = operand(x);
  }
  if (!axes_.empty()) lifted.rule = lifted_rule(call.rule, axes_);
  const tape::Arrays outputs = tape::attach(std::move(lifted));
  for (size_t i = 0; i < outputs.size(); ++i) bind(call.outputs[i], outputs[i]);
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
  // What `vmap` lifts has no guard to come, which would remove the notes of its components.
  if (is_component(node) && lazy::unknowns_of(recipe.operands[1]) == 0) return recipe.operands[1];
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

lazy::Unknowns mapped_variables() { return open_maps; }

std::vector<Array> map_over(
    const Shape& axes, const std::vector<Array>& arguments,
    const std::function<std::vector<Array>(const std::vector<Array>&)>& function) {
  std::optional<MapScope> scope(std::in_place);
  Lifting lifting(axes, scope->bit());
  std::vector<Array> elements;
  for (const Array& x : arguments) {
    const Shape shape(x.shape().begin() + std::ssize(axes), x.shape().end());
    elements.push_back(scope->variable(x.dtype(), shape, x.device()));
    lifting.bind(elements.back(), x);
  }
  std::vector<Array> results = function(elements);
  scope.reset();
  if (element_count(axes) > 0) return guard_reads(lifting.run(results));
  for (Array& x : results) x = lazy::constant(0, x.dtype(), joined(axes, x.shape()), x.device());
  return results;
}

}  // namespace samebits::ops
