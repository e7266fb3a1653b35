#include "check/geometry.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "check/nest_form.h"
#include "check/obligation.h"
#include "check/sum.h"

namespace samebits::checker {
namespace {

using enum Obligation;

/// The range of each of a view's axes, narrowed by the conditions that mention nothing else.
std::vector<Range> valid_box(const View& view, const Shape& shape) {
  std::vector<Range> box;
  for (const int64_t extent : shape) box.push_back({0, extent - 1});
  for (const Index& condition : view.conditions) {
    if (condition.terms.size() != 1) continue;
    const IndexTerm& term = condition.terms[0];
    if (term.quotient || static_cast<size_t>(term.variable) >= box.size()) continue;
    Range& range = box[term.variable];
    const int64_t size = magnitude(term.coefficient);
    if (term.coefficient > 0) {
      range.least = std::max(range.least, times(floor_of(condition.constant, size), -1));
    } else if (term.coefficient < 0) {
      range.most = std::min(range.most, floor_of(condition.constant, size));
    }
  }
  return box;
}

/// Whether the coordinates lie within `shape` wherever the conditions hold.
bool stays_within(Atoms& atoms, std::span<const Sum> variables, std::span<const Index> coordinates,
                  std::span<const Index> conditions, const Shape& shape) {
  const auto holds = [&](size_t axis, bool normalize) {
    const auto follows = [&](const Sum& goal) {
      return atoms.is_never_negative(goal) ||
             std::ranges::any_of(conditions, [&](const Index& index) {
               const Sum condition = atoms.evaluate(index, variables, normalize);
               return atoms.range(condition).most < 0 ||
                      atoms.is_never_negative(add(goal, condition, -1));
             });
    };
    const Sum coordinate = atoms.evaluate(coordinates[axis], variables, normalize);
    return follows(coordinate) && follows(add({shape[axis] - 1}, coordinate, -1));
  };
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // Normalising can hide that two quotients have one dividend, or show it.
    if (!holds(axis, false) && !holds(axis, true)) return false;
  }
  return true;
}

void check_view(const View& view, const Shape& shape, const Shape& source) {
  require(view.coordinates.size() == source.size(), form, "the view has not its source's rank");
  Atoms atoms;
  std::vector<Sum> variables;
  for (const Range range : valid_box(view, shape)) {
    if (range.least > range.most) return;  // The conditions never hold.
    variables.push_back(atoms.variable(range));
  }
  require(stays_within(atoms, variables, view.coordinates, view.conditions, source), bounds,
          "the view may reach outside its source");
}

const Shape& checked_shape(const Graph& graph, NodeId id) {
  require(graph.nodes[id].shape < graph.shapes.size(), form, "a node has no shape");
  const Shape& shape = graph.shape_of(id);
  require(std::ranges::all_of(shape, [](int64_t extent) { return extent >= 1; }), form,
          "a node has no elements");
  return shape;
}

/// Whether `shape` is `other` but for the extent of `axis`.
bool differs_only_at(const Shape& shape, Shape other, size_t axis) {
  if (other.size() != shape.size() || axis >= shape.size()) return false;
  other[axis] = shape[axis];
  return other == shape;
}

/// Whether `shape` is `other` with one more axis, at `axis`.
bool has_step_axis(Shape shape, const Shape& other, size_t axis) {
  if (axis >= shape.size()) return false;
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  return shape == other;
}

bool fits_gather(const Shape& source, const Shape& shape, size_t axis) {
  if (source.size() != shape.size() || axis >= shape.size()) return false;
  for (size_t other = 0; other < shape.size(); ++other) {
    if (other != axis && source[other] != shape[other] && source[other] != 1) return false;
  }
  return true;
}

/// For an update or a loop: whether its state and the link to its chain have one step axis.
bool is_linked(const Graph& graph, const Node& node, NodeId link) {
  const Node& state = graph.nodes[node.operands[0]];
  const bool starts_chain = node.kind == NodeKind::update && link == node.operands[0];
  return state.kind == NodeKind::state &&
         (starts_chain || graph.nodes[link].kind == NodeKind::update) &&
         graph.nodes[link].payload == state.payload &&
         graph.shape_of(link) == graph.shape_of(node.operands[0]);
}

bool has_fitting_shapes(const Graph& graph, const Node& node, const Shape& shape) {
  const auto operand = [&](int position) -> const Shape& {
    return graph.shape_of(node.operands.at(position));
  };
  const size_t rank = shape.size();
  switch (node.kind) {
    case NodeKind::input:
    case NodeKind::constant:
    case NodeKind::scalar: return true;
    case NodeKind::iota: return rank == 1;
    case NodeKind::view: return node.payload < graph.views.size();
    case NodeKind::state: return has_step_axis(shape, operand(0), node.payload);
    case NodeKind::loop:
      return is_linked(graph, node, node.operands[1]) &&
             has_step_axis(operand(0), shape, graph.nodes[node.operands[0]].payload);
    case NodeKind::update:
      if (!is_linked(graph, node, node.operands[2]) ||
          node.payload != graph.nodes[node.operands[0]].payload) {
        return false;
      }
      [[fallthrough]];
    case NodeKind::map:
      for (int position = 0; position < operand_count(node); ++position) {
        if (operand(position) != shape) return false;
      }
      return true;
    case NodeKind::decay:
      if (operand(0) != operand(1)) return false;
      [[fallthrough]];
    case NodeKind::reduce:
      return operand(0).size() == rank + 1 &&
             std::equal(shape.begin(), shape.end(), operand(0).begin());
    case NodeKind::scan: return rank >= 1 && operand(0) == shape;
    case NodeKind::dot:
      return rank >= 2 && differs_only_at(shape, operand(0), rank - 1) &&
             differs_only_at(shape, operand(1), rank - 2) &&
             operand(0)[rank - 1] == operand(1)[rank - 2];
    case NodeKind::gather:
      return operand(1) == shape && fits_gather(operand(0), shape, node.payload);
  }
  return false;
}

/// The box over some axes, with each axis written as a mixed radix of digits.
class Digits {
 public:
  Digits(const Nest& nest, AxisSet axes) : axes_(nest.axes.size()) {
    for_each_axis(axes, [&](AxisId axis) { axes_[axis] = digit(nest.axes[axis].extent.value); });
  }

  [[nodiscard]] bool stay_within(std::span<const Index> frame, const Shape& shape) {
    return stays_within(atoms_, axes_, frame, {}, shape);
  }

  Sum offset(std::span<const Index> frame, const Shape& shape) {
    std::vector<Sum> coordinates;
    for (const Index& index : frame) coordinates.push_back(atoms_.evaluate(index, axes_));
    return row_major(coordinates, shape);
  }

  /// Splits one digit where a quotient in `sum` cuts it. Returns whether there was one.
  bool split_for(const Sum& sum) {
    return std::ranges::any_of(sum.terms, [&](Sum::Term outer) {
      const Atom& quotient = atoms_[outer.atom];
      return split_for(quotient.dividend) ||
             std::ranges::any_of(quotient.dividend.terms, [&](Sum::Term term) {
               const int64_t size = magnitude(term.coefficient);
               return split(term.atom, quotient.divisor / std::gcd(quotient.divisor, size));
             });
    });
  }

  /// Whether the sum takes each value in [0, count) once.
  [[nodiscard]] bool is_counted_by(Sum sum, int64_t count) const {
    std::ranges::sort(sum.terms, {}, [](Sum::Term term) { return magnitude(term.coefficient); });
    int64_t covered = 1;
    for (const auto [atom, coefficient] : sum.terms) {
      if (atoms_[atom].divisor != 0 || magnitude(coefficient) != covered) return false;
      covered = times(covered, atoms_[atom].range.most + 1);
    }
    size_t digits = 0;
    for (const Sum& axis : axes_) digits += axis.terms.size();
    return digits == sum.terms.size() && covered == count && atoms_.range(sum).least == 0;
  }

 private:
  Sum digit(int64_t extent) { return extent == 1 ? Sum{} : atoms_.variable({0, extent - 1}); }

  bool split(AtomId atom, int64_t low) {
    const int64_t extent = atoms_[atom].range.most + 1;
    if (atoms_[atom].divisor != 0 || low == 1 || low >= extent || extent % low != 0) return false;
    const Sum parts = add(digit(low), digit(extent / low), low);
    const Sum change = add(parts, {.terms = {{atom, 1}}}, -1);
    for (Sum& axis : axes_) {
      const auto term = std::ranges::find(axis.terms, atom, &Sum::Term::atom);
      if (term != axis.terms.end()) axis = add(axis, change, term->coefficient);
    }
    return true;
  }

  Atoms atoms_;
  std::vector<Sum> axes_;
};

/// Plain intervals for formulas as devices evaluate them, term by term.
class Magnitudes {
 public:
  explicit Magnitudes(const Nest& nest) : nest_(nest) {}

  /// `bound` is the extent of the formula's operand.
  Range check(const Formula& formula, int64_t bound) {
    Range range{formula.constant.value, formula.constant.value};
    int64_t total = magnitude(range.least);
    for (const FormulaTerm& term : formula.terms) {
      const Range atom = range_of_atom(term, bound);
      range.add(atom, term.coefficient.value);
      total = plus(total, times(magnitude(term.coefficient.value), atom.most));
    }
    require_fits(total);
    return range;
  }

  void require_fits(int64_t number) const {
    require(nest_.wide || number < kNarrowIndices, overflow,
            "an index may exceed 32 bits, and the Nest is not wide");
  }

 private:
  Range range_of_atom(const FormulaTerm& term, int64_t bound) {
    if (term.kind == AtomKind::axis) return {0, nest_.axes[term.id].extent.value - 1};
    if (term.kind == AtomKind::operand) return {0, bound - 1};
    std::optional<Range>& known = quotients_[{term.id, bound}];
    if (!known) {
      const Quotient& quotient = nest_.quotients[term.id];
      const Range dividend = check(quotient.dividend, bound);
      const int64_t divisor = quotient.divisor.value;
      require(dividend.least >= 0, overflow, "a dividend may be negative");
      require_fits(divisor);
      known = {dividend.least / divisor, dividend.most / divisor};
    }
    return *known;
  }

  const Nest& nest_;
  std::map<std::pair<uint32_t, int64_t>, std::optional<Range>> quotients_;
};

}  // namespace

void check_node(const Graph& graph, NodeId id) {
  const Node& node = graph.nodes[id];
  require(node.kind <= NodeKind::decay, form, "the node's kind is unknown");
  const Shape& shape = checked_shape(graph, id);
  for (int position = 0; position < operand_count(node); ++position) {
    require(node.operands.at(position) < id, form, "an operand is not an earlier node");
    checked_shape(graph, node.operands.at(position));
  }
  require(has_fitting_shapes(graph, node, shape), form, "the node does not fit its operands");
  if (node.kind == NodeKind::view) {
    check_view(graph.views[node.payload], shape, graph.shape_of(node.operands[0]));
  }
}

void check_frame(const Nest& nest, AxisSet axes, std::span<const Index> frame, const Shape& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count = times(count, extent);
  // Within the shape, an element and its row-major offset determine each other.
  Digits digits(nest, axes);
  bool is_within = digits.stay_within(frame, shape);
  Sum offset = digits.offset(frame, shape);
  while (digits.split_for(offset)) offset = digits.offset(frame, shape);
  is_within = is_within || digits.stay_within(frame, shape);
  require(is_within, bounds, "an output's frame may reach outside its node");
  require(digits.is_counted_by(offset, count), coverage,
          "an output's frame does not reach each element once");
}

void check_magnitudes(const Nest& nest) {
  Magnitudes magnitudes(nest);
  for (const Expression& expression : nest.expressions) {
    const ExpressionId operand = expression.operands[0];
    const bool is_bounded =
        operand != kNone && nest.expressions[operand].kind == ExpressionKind::bound;
    const int64_t bound = is_bounded ? nest.expressions[operand].value.value : 1;
    magnitudes.require_fits(bound);
    magnitudes.check(expression.formula, bound);
    for (const Formula& condition : expression.guard) magnitudes.check(condition, bound);
  }
  for (const Output& output : nest.outputs) magnitudes.check(output.offset, 1);
}

}  // namespace samebits::checker
