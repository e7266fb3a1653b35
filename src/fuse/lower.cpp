#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "fuse/group.h"
#include "graph/loops.h"

namespace samebits::fusion {
namespace {

/// The position of a value in a list, which gains the value if it lacks it.
template <typename T>
uint32_t position_in(std::vector<T>& list, const T& value) {
  const auto found = std::ranges::find(list, value);
  if (found != list.end()) return found - list.begin();
  list.push_back(value);
  return list.size() - 1;
}

struct ExpressionHash {
  size_t operator()(const Expression& expression) const {
    size_t hash =
        (static_cast<size_t>(expression.kind) << 8) | static_cast<size_t>(expression.operation);
    const auto mix = [&](uint64_t word) { hash = (hash ^ word) * 0x9E3779B97F4A7C15; };
    for (const ExpressionId operand : expression.operands) mix(operand);
    mix(expression.slot);
    mix(expression.value.value);
    mix(expression.formula.constant.value);
    return hash;
  }
};

/// Recursion is bounded by the size of a group.
class Lowering {
 public:
  Lowering(const Graph& graph, const Group& group) : graph_(graph), group_(group) {}

  Lowered run() && {
    AxisSet spanned = 0;
    AxisSet row = 0;
    for (const GroupAxis& axis : group_.axes) {
      const AxisSet bit = axis_bit(places_.add_axis(axis.extent));
      if (axis.role == AxisRole::parallel || axis.is_paired) spanned |= bit;
      if (axis.role == AxisRole::row) row = bit;
      nest().axes.push_back({{axis.extent}, axis.role});
      nest().wide |= axis.extent > int64_t{1} << 30;
    }
    for (const GroupOutput& output : group_.outputs) {
      const ExpressionId value = lower(output.node, places_.intern({.coordinates = output.frame}));
      Formula offset = record(algebra::flatten(output.frame, graph_.shape_of(output.node)));
      nest().outputs.push_back({value, spanned | (output.spans_row ? row : 0), std::move(offset)});
      result_.fusion.outputs.push_back(output.node);
      result_.fusion.frames.push_back(output.frame);
    }
    nest().input_count = result_.fusion.inputs.size();
    nest().scalar_count = result_.fusion.scalars.size();
    result_.extents.assign(places_.extents().begin(), places_.extents().end());
    return std::move(result_);
  }

 private:
  Nest& nest() { return result_.fusion.nest; }

  ExpressionId add(Expression expression) {
    const auto [entry, added] = ids_.try_emplace(expression, nest().expressions.size());
    if (added) nest().expressions.push_back(std::move(expression));
    return entry->second;
  }

  ExpressionId add_constant(DType dtype, Bits bits) {
    return add({.dtype = dtype, .value = {static_cast<int64_t>(bits)}});
  }

  /// Adds an expression that has a formula or a guard.
  ExpressionId add_indexed(Expression expression, const Index* index,
                           const std::vector<Index>& guard) {
    const auto convert = [&](const Index& source) {
      algebra::for_each_term(source, [&](const IndexTerm& term) {
        if (term.quotient || std::cmp_less(term.variable, kMaxAxes)) return;
        Gathered& gathered = gathered_[term.variable - kMaxAxes];
        expression.operands[0] = gathered.bound;
        gathered.used = true;
      });
      return record(source);
    };
    if (index) expression.formula = convert(*index);
    for (const Index& condition : guard) expression.guard.push_back(convert(condition));
    return add(std::move(expression));
  }

  Formula record(const Index& index) {
    result_.indices.push_back(index);
    return to_formula(index).formula;
  }

  struct Converted {
    Formula formula;
    algebra::Interval range;
  };

  /// Dividends are raised by multiples of their divisors, so that devices can divide unsigned.
  Converted to_formula(const Index& index) {
    Converted result{.formula = {.constant = {index.constant}}};
    int64_t magnitude = 0;
    for (const IndexTerm& term : index.terms) {
      FormulaTerm converted{.coefficient = {term.coefficient}};
      algebra::Interval atom;
      if (term.quotient) {
        const int64_t divisor = term.quotient->divisor;
        const Index& dividend = term.quotient->dividend;
        const int64_t least = algebra::plain_interval(dividend, places_.extents()).least;
        const int64_t raise = least < 0 ? algebra::ceil_quotient(-least, divisor) : 0;
        Converted inner = to_formula(algebra::add(dividend, algebra::number(raise * divisor)));
        result.formula.constant.value -= term.coefficient * raise;
        atom = {inner.range.least / divisor, inner.range.most / divisor};
        converted.kind = AtomKind::quotient;
        converted.id = position_in(nest().quotients, {std::move(inner.formula), {divisor}});
        nest().wide |= divisor > INT32_MAX;
      } else {
        atom = {0, places_.extents()[term.variable] - 1};
        const bool is_axis = std::cmp_less(term.variable, kMaxAxes);
        converted.kind = is_axis ? AtomKind::axis : AtomKind::operand;
        converted.id = is_axis ? term.variable : 0;
      }
      magnitude += std::abs(term.coefficient) * std::max<int64_t>(atom.most, 1);
      result.formula.terms.push_back(converted);
    }
    result.range = algebra::plain_interval(index, places_.extents());
    nest().wide |= magnitude + std::abs(result.formula.constant.value) > INT32_MAX;
    return result;
  }

  /// A loop has one place in its kernel, however that is spelt.
  [[nodiscard]] uint64_t key_of(NodeId id, PlaceId place) const {
    const NodeKind kind = graph_.nodes[id].kind;
    const bool has_one_place = kind == NodeKind::state || kind == NodeKind::update;
    return (uint64_t{id} << 32) | (has_one_place ? 0 : place);
  }

  ExpressionId lower(NodeId id, PlaceId place) {
    const uint64_t key = key_of(id, place);
    if (const auto known = lowered_.find(key); known != lowered_.end()) return known->second;
    const auto member = group_.members.find(id);
    const ExpressionId expression =
        member == group_.members.end() ? load(id, place) : compute(id, place, member->second);
    lowered_.emplace(key, expression);
    return expression;
  }

  ExpressionId load(NodeId id, PlaceId place) {
    const Index offset = algebra::flatten(places_[place].coordinates, graph_.shape_of(id));
    return add_indexed({.kind = ExpressionKind::load,
                        .dtype = graph_.nodes[id].dtype,
                        .slot = position_in(result_.fusion.inputs, id)},
                       &offset, places_[place].guard);
  }

  ExpressionId compute(NodeId id, PlaceId place, AxisId axis) {
    const Node& node = graph_.nodes[id];
    Expression expression{.dtype = node.dtype};
    switch (node.kind) {
      case NodeKind::input: internal_error("an input is a member of no group");
      case NodeKind::constant: return add_constant(node.dtype, node.payload);
      case NodeKind::view: return view(node, place);
      case NodeKind::gather: return gather(node, place);
      case NodeKind::scalar:
        expression.kind = ExpressionKind::scalar;
        expression.slot = position_in(result_.fusion.scalars, static_cast<uint32_t>(node.payload));
        return add(std::move(expression));
      case NodeKind::iota:
        expression.kind = ExpressionKind::position;
        return add_indexed(std::move(expression), places_[place].coordinates.data(), {});
      case NodeKind::state: internal_error("a state is lowered with its loop");
      case NodeKind::update: expression.kind = ExpressionKind::update; break;
      case NodeKind::loop:
        add_states(id, place, axis);
        place = places_.loop_body(graph_.nodes[node.operands[0]], place, axis);
        expression.kind = ExpressionKind::loop;
        break;
      case NodeKind::map: expression.kind = ExpressionKind::map; break;
      case NodeKind::reduce: expression.kind = ExpressionKind::reduce; break;
      case NodeKind::scan: expression.kind = ExpressionKind::scan; break;
      case NodeKind::dot: expression.kind = ExpressionKind::dot; break;
      case NodeKind::decay: expression.kind = ExpressionKind::decay; break;
    }
    expression.tier = arithmetic_of(node);
    expression.exclusive = has_mark(node, kExclusive);
    expression.native = node.tier == Tier::fast && is_float(node.dtype);
    expression.operation = node.operation;
    expression.axis = axis;
    for (int i = 0; i < operand_count(node); ++i) {
      const PlaceId inner =
          is_fold(node) ? places_.folded_operand(graph_, node, i, place, axis) : place;
      expression.operands[i] = lower(node.operands[i], inner);
    }
    return add(std::move(expression));
  }

  /// States that look equal stay apart, so they do not go through `add`.
  void add_states(NodeId loop, PlaceId place, AxisId axis) {
    for (const NodeId update : updates_of(graph_, loop)) {
      const NodeId id = graph_.nodes[update].operands[0];
      if (lowered_.contains(key_of(id, place))) return;
      const ExpressionId initial = lower(graph_.nodes[id].operands[0], place);
      lowered_.emplace(key_of(id, place), nest().expressions.size());
      nest().expressions.push_back({.kind = ExpressionKind::state,
                                    .dtype = graph_.nodes[id].dtype,
                                    .operands = {initial, kNone, kNone},
                                    .axis = axis});
    }
  }

  ExpressionId add_test(const std::vector<Index>& conditions) {
    return add_indexed({.kind = ExpressionKind::test, .dtype = DType::bool_}, nullptr, conditions);
  }

  ExpressionId zero_unless(const std::vector<Index>& conditions, ExpressionId value) {
    const DType dtype = nest().expressions[value].dtype;
    const ExpressionId test = add_test(conditions);
    return add({.kind = ExpressionKind::map,
                .dtype = dtype,
                .operation = Operation::select,
                .operands = {test, value, add_constant(dtype, 0)}});
  }

  ExpressionId view(const Node& node, PlaceId place) {
    const ThroughView through = places_.through(graph_.views[node.payload], place);
    if (through.never) return add_constant(node.dtype, 0);
    if (!through.conditions.empty() && is_true(graph_.nodes[node.operands[0]])) {
      return add_test(through.conditions);
    }
    const ExpressionId source = lower(node.operands[0], through.source);
    // A load has the conditions in its guard.
    const bool is_load = nest().expressions[source].kind == ExpressionKind::load;
    return through.conditions.empty() || is_load ? source : zero_unless(through.conditions, source);
  }

  ExpressionId gather(const Node& node, PlaceId place) {
    const int64_t extent = graph_.shape_of(node.operands[0])[node.payload];
    nest().wide |= extent > int64_t{1} << 30;
    const ExpressionId bound =
        add_indexed({.kind = ExpressionKind::bound,
                     .dtype = DType::int64,
                     .operands = {lower(node.operands[1], place), kNone, kNone},
                     .value = {extent}},
                    nullptr, places_[place].guard);
    const Index index = places_.add_gathered(extent);
    const size_t number = gathered_.size();
    gathered_.push_back({bound});
    const ExpressionId source =
        lower(node.operands[0], places_.gather_source(graph_, node, place, index));
    return gathered_[number].used ? source : zero_unless({index}, source);
  }

  struct Gathered {
    ExpressionId bound = kNone;
    bool used = false;
  };

  const Graph& graph_;
  const Group& group_;
  Places places_;
  Lowered result_;
  std::vector<Gathered> gathered_;
  std::unordered_map<uint64_t, ExpressionId> lowered_;
  std::unordered_map<Expression, ExpressionId, ExpressionHash> ids_;
};

}  // namespace

Lowered lower(const Graph& graph, const Group& group) { return Lowering(graph, group).run(); }

}  // namespace samebits::fusion
