#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <unordered_set>

#include "base/interrupt.h"
#include "check/check.h"
#include "check/geometry.h"
#include "check/nest_form.h"
#include "check/obligation.h"
#include "check/precedents.h"
#include "check/sum.h"

namespace samebits {
namespace checker {
namespace {

using enum Obligation;

/// Where a node is needed. Wherever the guard holds, the coordinates lie within the node: that is
/// so for the frames, and each kind of node passes it on to its operands.
struct Place {
  std::vector<Sum> coordinates;
  std::vector<Sum> guard;
  uint32_t gather = kNone;  ///< The one whose index they mention.
  friend auto operator<=>(const Place&, const Place&) = default;
};

/// To be shown: wherever the place's guard holds, the expression equals the node there.
struct Goal {
  ExpressionId expression = kNone;
  NodeId node = kNone;
  const Place* place = nullptr;
  friend bool operator==(const Goal&, const Goal&) = default;
};

struct GoalHash {
  size_t operator()(const Goal& goal) const {
    return ((uint64_t{goal.expression} << 32 | goal.node) * 0x9E3779B97F4A7C15) ^
           std::hash<const Place*>()(goal.place);
  }
};

/// A gather whose source is being followed. `index` stands for its bounded index.
struct Gather {
  NodeId node = 0;
  const Place* place = nullptr;
  Sum index;
  bool is_bounded = false;  ///< Some expression in the source has the `bound` as its operand.
};

/// A loop of the Nest that stands for one of the Graph. By induction on the steps, each state may
/// be taken to equal its node at `body`, and nowhere else, while its next value is shown to.
struct Loop {
  NodeId last_update = kNone;
  const Place* body = nullptr;
  std::map<ExpressionId, NodeId> states;
};

/// Walks from the outputs down. Each goal is shown once, from goals about the node's operands.
class FusionChecker {
 public:
  FusionChecker(const Graph& graph, const Fusion& fusion)
      : graph_(graph), fusion_(fusion), nest_(fusion.nest), is_shown_(nest_.expressions.size()) {}

  void run() {
    require(nest_.parameters.empty(), form, "the Nest has parameters");
    dependencies_ = check_nest_form(nest_);
    check_magnitudes(nest_);
    require(fusion_.inputs.size() == nest_.input_count &&
                fusion_.scalars.size() == nest_.scalar_count &&
                fusion_.outputs.size() == nest_.outputs.size() &&
                fusion_.frames.size() == nest_.outputs.size(),
            form, "the evidence does not match the Nest's inputs and outputs");
    for (AxisId axis = 0; axis < nest_.axes.size(); ++axis) {
      const int64_t last = nest_.axes[axis].extent.value - 1;
      axes_.push_back(last == 0 ? Sum{} : atoms_.variable({0, last}, {axis_bit(axis)}));
    }
    for (size_t slot = 0; slot < nest_.outputs.size(); ++slot) start_at_output(slot);
    while (!pending_.empty()) {
      goal_ = pending_.back();
      pending_.pop_back();
      show();
    }
    for (const Gather& gather : gathers_) {
      goal_ = {.node = gather.node};
      require(gather.is_bounded, bounds, "an index out of range would raise no fault");
    }
    // Only what has been shown is known to stay within its input.
    for (goal_ = {.expression = 0}; goal_.expression < is_shown_.size(); ++goal_.expression) {
      const ExpressionKind kind = nest_.expressions[goal_.expression].kind;
      const bool has_effect = kind == ExpressionKind::load || kind == ExpressionKind::bound;
      require(is_shown_[goal_.expression] || !has_effect, bounds, "it stands for no node");
    }
  }

  /// Loops have none: their proofs also need distinct states to be distinct nodes.
  [[nodiscard]] std::optional<Premises> premises() const {
    if (!loops_.empty()) return std::nullopt;
    return Premises{{followed_.begin(), followed_.end()}, scalars_};
  }

  [[nodiscard]] std::string place() const {
    std::string text = "a fusion";
    if (goal_.node != kNone) text += fmt::format(", node {}", goal_.node);
    if (goal_.expression != kNone) text += fmt::format(", expression {}", goal_.expression);
    return text;
  }

 private:
  void start_at_output(size_t slot) {
    const Output& output = nest_.outputs[slot];
    goal_ = {.expression = output.expression, .node = fusion_.outputs[slot]};
    require(goal_.node < graph_.nodes.size(), form, "an output is not a node");
    follow(goal_.node);
    const Shape& shape = graph_.shape_of(goal_.node);
    const std::vector<Index>& frame = fusion_.frames[slot];
    require(frame.size() == shape.size(), form, "a frame has not its node's rank");
    Place place;
    for (const Index& index : frame) place.coordinates.push_back(atoms_.evaluate(index, axes_));
    require((atoms_.uses(place.coordinates).axes & ~output.axes) == 0, coverage,
            "a frame mentions an axis that its output does not span");
    check_frame(nest_, output.axes, frame, shape);
    require(are_equal(sum_of(output.offset, {}), row_major(place.coordinates, shape)), value,
            "an output's offset is not its frame's");
    want(output.expression, goal_.node, intern(std::move(place)));
  }

  /// The only way to more of a node than its dtype and its shape, since the premises list these.
  const Node& follow(NodeId node) {
    if (followed_.insert(node).second) check_node(graph_, node);
    return graph_.nodes[node];
  }

  const Place* intern(Place place) {
    if (!atoms_.uses(place.coordinates).gathered && !atoms_.uses(place.guard).gathered) {
      place.gather = kNone;
    }
    return &*places_.insert(std::move(place)).first;
  }

  void want(ExpressionId expression, NodeId node, const Place* place) {
    const Goal goal{expression, node, place};
    if (goals_.insert(goal).second) pending_.push_back(goal);
  }

  void show() {
    const Expression& expression = nest_.expressions[goal_.expression];
    require(expression.dtype == graph_.nodes[goal_.node].dtype, value, "the dtypes differ");
    if (expression.kind == ExpressionKind::load && fusion_.inputs[expression.slot] == goal_.node) {
      show_load(expression);
      return;
    }
    const Node& node = follow(goal_.node);
    switch (node.kind) {
      case NodeKind::input: fail(value, "the input is not loaded");
      case NodeKind::constant:
        require(is_constant(expression, node.payload), value, "it is not that constant");
        break;
      case NodeKind::scalar:
        require(expression.kind == ExpressionKind::scalar &&
                    fusion_.scalars[expression.slot] == node.payload,
                value, "it is not that scalar");
        scalars_.emplace_back(goal_.node, expression.slot);
        break;
      case NodeKind::iota:
        require(
            expression.kind == ExpressionKind::position &&
                are_equal(sum_of(expression.formula, operand_of(expression, goal_.place->gather)),
                          goal_.place->coordinates[0]),
            value, "it is not that position");
        break;
      case NodeKind::view: show_view(expression, node); break;
      case NodeKind::state: show_state(goal_.expression, goal_.node, *goal_.place); break;
      case NodeKind::update: fail(form, "an update is used as a value");
      case NodeKind::loop: show_loop(expression, node); break;
      case NodeKind::map:
        require(expression.kind == ExpressionKind::map && expression.operation == node.operation &&
                    (!expression.native || node.tier == Tier::fast),
                value, "it is not that operation");
        for (int position = 0; position < operand_count(node); ++position) {
          want(expression.operands.at(position), node.operands.at(position), goal_.place);
        }
        break;
      case NodeKind::reduce: show_fold(expression, node, ExpressionKind::reduce); break;
      case NodeKind::scan: show_fold(expression, node, ExpressionKind::scan); break;
      case NodeKind::dot: show_fold(expression, node, ExpressionKind::dot); break;
      case NodeKind::decay: show_fold(expression, node, ExpressionKind::decay); break;
      case NodeKind::gather: show_gather(expression, node); break;
    }
  }

  void show_load(const Expression& load) {
    const Place& place = *goal_.place;
    const Sum operand = operand_of(load, place.gather);
    require(are_equal(sum_of(load.formula, operand),
                      row_major(place.coordinates, graph_.shape_of(goal_.node))),
            value, "the load's offset is not the element's");
    require(is_guard(load, operand, place.guard), bounds,
            "the load's guard is not that of the views above it");
    is_shown_[goal_.expression] = true;
  }

  void show_view(const Expression& expression, const Node& node) {
    const View& view = graph_.views[node.payload];
    const Place& outer = *goal_.place;
    std::vector<Sum> conditions;
    for (const Index& index : view.conditions) {
      Sum condition = atoms_.evaluate(index, outer.coordinates);
      const Range range = atoms_.range(condition);
      if (range.most < 0 && is_constant(expression, 0)) return;
      if (range.least < 0) conditions.push_back(std::move(condition));
    }
    Place inner{.guard = outer.guard, .gather = outer.gather};
    for (const Index& index : view.coordinates) {
      inner.coordinates.push_back(atoms_.evaluate(index, outer.coordinates));
    }
    for (const Sum& condition : conditions) {
      if (std::ranges::count(inner.guard, condition) == 0) inner.guard.push_back(condition);
    }
    ExpressionId source = goal_.expression;
    if (expression.kind == ExpressionKind::test && !conditions.empty()) {
      require(is_true(follow(node.operands[0])) &&
                  is_guard(expression, operand_of(expression, outer.gather), conditions),
              value, "it is not true exactly where the view's conditions hold");
      return;
    }
    // A load will be shown to have the inner guard, and so to give zero where that fails.
    if (!conditions.empty() && expression.kind != ExpressionKind::load) {
      const Expression* test = test_before_zero(expression);
      require(test != nullptr && is_guard(*test, operand_of(*test, outer.gather), conditions),
              value, "it is not zero exactly where the view's conditions fail");
      source = expression.operands[1];
    }
    want(source, node.operands[0], intern(std::move(inner)));
  }

  /// A factor may do without the guard where its coordinates lie within it anyway.
  void want_factor(ExpressionId expression, NodeId node, Place place) {
    const auto is_within = [&](const Sum& coordinate, int64_t extent) {
      const Range range = atoms_.range(coordinate);
      return range.least >= 0 && range.most < extent;
    };
    const AxisSet foreign = atoms_.uses(place.guard).axes & ~atoms_.uses(place.coordinates).axes;
    if ((foreign & dependencies_[expression]) == 0 &&
        std::ranges::equal(place.coordinates, graph_.shape_of(node), is_within))
      place.guard.clear();
    want(expression, node, intern(std::move(place)));
  }

  void show_fold(const Expression& fold, const Node& node, ExpressionKind kind) {
    require(fold.kind == kind &&
                (kind >= ExpressionKind::dot || fold.operation == node.operation) &&
                (!fold.native || node.tier == Tier::fast) && fold.tier == arithmetic_of(node) &&
                fold.exclusive == has_mark(node, kExclusive),
            value, "it is not that fold");
    require(nest_.axes[fold.axis].extent.value == graph_.shape_of(node.operands[0]).back(),
            coverage, "its axis has not the extent that the node folds");
    const Sum& along = axes_[fold.axis];
    Place place = *goal_.place;
    if (kind == ExpressionKind::scan) {
      require(are_equal(place.coordinates.back(), along), value, "it scans along another axis");
      place.coordinates.pop_back();
    }
    const AxisSet fixed = atoms_.uses(place.coordinates).axes | atoms_.uses(place.guard).axes;
    require(!contains(fixed, fold.axis) && place.gather == kNone, value,
            "what it folds would move with its axis");
    if (kind == ExpressionKind::dot) {
      Place right = place;
      right.coordinates[right.coordinates.size() - 2] = along;
      want_factor(fold.operands[1], node.operands[1], std::move(right));
      place.coordinates.back() = along;
      want_factor(fold.operands[0], node.operands[0], std::move(place));
      return;
    }
    place.coordinates.push_back(along);
    const Place* inner = intern(std::move(place));
    for (int position = 0; position < operand_count(node); ++position) {
      want(fold.operands.at(position), node.operands.at(position), inner);
    }
  }

  void show_loop(const Expression& result, const Node& node) {
    require(result.kind == ExpressionKind::loop, value, "it is not the result of a loop");
    const auto position = static_cast<ptrdiff_t>(graph_.nodes[node.operands[0]].payload);
    require(nest_.axes[result.axis].extent.value == graph_.shape_of(node.operands[0])[position],
            coverage, "its axis has not the loop's number of steps");
    Place body = *goal_.place;
    const AxisSet fixed = atoms_.uses(body.coordinates).axes | atoms_.uses(body.guard).axes;
    require(!contains(fixed, result.axis) && body.gather == kNone, value,
            "its elements would move with its steps");
    body.coordinates.insert(body.coordinates.begin() + position, axes_[result.axis]);
    const auto [entry, is_new] = loops_.try_emplace(result.axis, Loop{node.operands[1]});
    Loop& loop = entry->second;
    require(loop.last_update == node.operands[1], value, "it stands for two loops");
    if (is_new) {
      loop.body = intern(body);
      pair_states(loop, result.operands[1]);
    }
    show_state(result.operands[0], node.operands[0], body);
  }

  /// Follows both chains of updates, and wants the initial and the next value of each state.
  void pair_states(Loop& loop, ExpressionId link) {
    for (NodeId id = loop.last_update; graph_.nodes[id].kind == NodeKind::update;
         id = graph_.nodes[id].operands[2]) {
      const Expression& update = nest_.expressions[link];
      require(update.kind == ExpressionKind::update, value, "its loop has too few states");
      follow(id);
      const auto [state, next, earlier] = graph_.nodes[id].operands;
      follow(state);
      require(paired_states_.insert(state).second, form, "a state has two updates");
      loop.states[update.operands[0]] = state;
      want(nest_.expressions[update.operands[0]].operands[0], graph_.nodes[state].operands[0],
           goal_.place);
      want(update.operands[1], next, loop.body);
      link = update.operands[2];
    }
    require(nest_.expressions[link].kind == ExpressionKind::state, value,
            "its loop has too many states");
  }

  void show_state(ExpressionId state, NodeId node, const Place& place) const {
    const auto loop = loops_.find(nest_.expressions[state].axis);
    require(loop != loops_.end() && loop->second.states.contains(state) &&
                loop->second.states.at(state) == node,
            value, "it is not that state");
    const Place& body = *loop->second.body;
    const auto is_same = [&](const Sum& a, const Sum& b) { return are_equal(a, b); };
    require(place.guard == body.guard &&
                std::ranges::equal(place.coordinates, body.coordinates, is_same),
            value, "the state is needed at another element or step");
  }

  void show_gather(const Expression& expression, const Node& node) {
    Place place = *goal_.place;
    require(place.gather == kNone, value, "it lies in the source of another gather");
    const Shape& extents = graph_.shape_of(node.operands[0]);
    const int64_t extent = extents[node.payload];
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      if (extents[axis] != graph_.shape_of(goal_.node)[axis]) place.coordinates[axis] = {};
    }
    place.gather = gathers_.size();
    place.coordinates[node.payload] = atoms_.variable({0, extent - 1}, {.gathered = true});
    gathers_.push_back({goal_.node, goal_.place, place.coordinates[node.payload]});

    // `select(test(operand), source, 0)` is the source, and only there to keep the fault.
    static const std::vector<Formula> kAlways = {{.terms = {{{1}, AtomKind::operand}}}};
    ExpressionId source = goal_.expression;
    const Expression* test = test_before_zero(expression);
    if (test != nullptr && test->guard == kAlways) {
      operand_of(*test, place.gather);
      source = expression.operands[1];
    }
    want(source, node.operands[0], intern(std::move(place)));
  }

  /// What the expression's `operand` atom stands for, having shown that it is the gather's index.
  Sum operand_of(const Expression& user, uint32_t number) {
    if (user.operands[0] == kNone) return {};
    require(number != kNone, value, "it has an index that no gather gives");
    Gather& gather = gathers_[number];
    const Node& node = follow(gather.node);
    const Expression& bound = nest_.expressions[user.operands[0]];
    require(bound.value.value == graph_.shape_of(node.operands[0])[node.payload] &&
                is_guard(bound, {}, gather.place->guard),
            bounds, "its index has not the gather's bound and guard");
    want(bound.operands[0], node.operands[1], gather.place);
    is_shown_[user.operands[0]] = true;
    gather.is_bounded = true;
    return gather.index;
  }

  static bool is_constant(const Expression& expression, Bits bits) {
    return expression.kind == ExpressionKind::constant &&
           static_cast<Bits>(expression.value.value) == bits;
  }

  /// The test in `select(test, anything, 0)`, if the expression has that form.
  [[nodiscard]] const Expression* test_before_zero(const Expression& select) const {
    if (select.kind != ExpressionKind::map || select.operation != Operation::select) return nullptr;
    const Expression& test = nest_.expressions[select.operands[0]];
    const bool fits =
        test.kind == ExpressionKind::test && is_constant(nest_.expressions[select.operands[2]], 0);
    return fits ? &test : nullptr;
  }

  Sum sum_of(const Formula& formula, const Sum& operand) {
    Sum sum{.constant = formula.constant.value};
    for (const FormulaTerm& term : formula.terms) {
      const bool is_axis = term.kind == AtomKind::axis;
      const Sum& atom = term.kind == AtomKind::quotient ? quotient(term.id, operand)
                                                        : (is_axis ? axes_[term.id] : operand);
      sum = add(sum, atom, term.coefficient.value);
    }
    return sum;
  }

  const Sum& quotient(uint32_t id, const Sum& operand) {
    const auto [entry, is_new] = quotients_.try_emplace({id, operand});
    if (is_new) {
      const Quotient& written = nest_.quotients[id];
      entry->second = atoms_.divide(sum_of(written.dividend, operand), written.divisor.value);
    }
    return entry->second;
  }

  [[nodiscard]] bool are_equal(const Sum& a, const Sum& b) const {
    return a == b ||
           (atoms_.is_never_negative(add(a, b, -1)) && atoms_.is_never_negative(add(b, a, -1)));
  }

  /// Whether the expression's guard holds exactly where all of `conditions` do.
  bool is_guard(const Expression& expression, const Sum& operand, std::span<const Sum> conditions) {
    std::vector<Sum> guard;
    guard.reserve(expression.guard.size());
    for (const Formula& formula : expression.guard) guard.push_back(sum_of(formula, operand));
    const auto implies = [&](std::span<const Sum> known, std::span<const Sum> wanted) {
      return std::ranges::all_of(wanted, [&](const Sum& condition) {
        const auto is_same = [&](const Sum& other) { return are_equal(condition, other); };
        return std::ranges::count(known, condition) > 0 || atoms_.is_never_negative(condition) ||
               std::ranges::any_of(known, is_same);
      });
    };
    return implies(guard, conditions) && implies(conditions, guard);
  }

  const Graph& graph_;
  const Fusion& fusion_;
  const Nest& nest_;
  std::vector<AxisSet> dependencies_;
  Atoms atoms_;
  std::vector<Sum> axes_;
  std::map<std::pair<uint32_t, Sum>, Sum> quotients_;
  std::set<Place> places_;
  std::vector<Gather> gathers_;
  std::map<AxisId, Loop> loops_;
  std::unordered_set<NodeId> paired_states_;
  std::unordered_set<NodeId> followed_;
  std::vector<std::pair<NodeId, uint32_t>> scalars_;  ///< With their slots.
  std::unordered_set<Goal, GoalHash> goals_;
  std::vector<Goal> pending_;
  std::vector<bool> is_shown_;
  Goal goal_;
};

}  // namespace
}  // namespace checker

void check_fusions(const Graph& graph, std::span<const Fusion> fusions) {
  checker::Precedents precedents(graph);
  for (const Fusion& fusion : fusions) {
    allow_interrupt();
    if (precedents.cover(fusion)) continue;
    checker::FusionChecker checker(graph, fusion);
    checker::at_place([&] { checker.run(); }, [&] { return checker.place(); });
    if (auto premises = checker.premises()) precedents.add(fusion, std::move(*premises));
  }
}

}  // namespace samebits
