#include "check/nest_form.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "check/obligation.h"

namespace samebits::checker {
namespace {

using enum Obligation;

/// What a formula mentions, through quotients too.
struct Mentions {
  AxisSet axes = 0;
  bool operand = false;
  int depth = 0;  ///< Of quotients.

  void add(const Mentions& other) {
    axes |= other.axes;
    depth = std::max(depth, other.depth);
    operand = operand || other.operand;
  }
};

class NestForm {
 public:
  explicit NestForm(const Nest& nest) : nest_(nest), carried_(nest.axes.size()) {}

  std::vector<AxisSet> run() {
    for (const Parameter& parameter : nest_.parameters) {
      require(parameter.least <= parameter.most && parameter.divisor >= 1, form,
              "a parameter has no values");
    }
    check_axes();
    for (const Quotient& quotient : nest_.quotients) {
      require(range(quotient.divisor).least >= 1, form, "a divisor may not be positive");
      quotients_.push_back(mentions(quotient.dividend));
      require(++quotients_.back().depth <= kMaxQuotientDepth, form, "quotients nest too deeply");
    }
    dependencies_.reserve(nest_.expressions.size());
    // A state depends on what later expressions do, so a Nest with loops takes several passes.
    for (std::vector<AxisSet> before; before != carried_;) {
      before = carried_;
      dependencies_.clear();
      for (const Expression& expression : nest_.expressions) {
        dependencies_.push_back(check_expression(expression));
      }
    }
    check_loops();
    require(!nest_.outputs.empty(), form, "the Nest has no output");
    for (const Output& output : nest_.outputs) check_output(output);
    return std::move(dependencies_);
  }

 private:
  [[nodiscard]] Parameter range(Size size) const {
    require(size.is_constant() || size.parameter < nest_.parameters.size(), form,
            "a size names no parameter");
    return range_of(nest_, size);
  }

  void check_axes() const {
    require(!nest_.axes.empty() && nest_.axes.size() <= kMaxAxes, form,
            "the Nest has no axis or too many");
    for (const Axis& axis : nest_.axes) {
      const Parameter extent = range(axis.extent);
      require(extent.least >= 1, form, "an axis may be empty");
      require(axis.role != AxisRole::inner || axis.extent.is_constant(), form,
              "an inner axis has no constant extent");
      require(nest_.wide || extent.most <= kNarrowExtent, overflow,
              "an extent may exceed 2^30, and the Nest is not wide");
    }
  }

  [[nodiscard]] Mentions mentions(const Formula& formula) const {
    Mentions result;
    std::ignore = range(formula.constant);
    for (const FormulaTerm& term : formula.terms) {
      std::ignore = range(term.coefficient);
      if (term.kind == AtomKind::axis) {
        require(term.id < nest_.axes.size(), form, "a formula names no axis");
        result.axes |= axis_bit(term.id);
      } else if (term.kind == AtomKind::quotient) {
        require(term.id < quotients_.size(), form, "a formula names no earlier quotient");
        result.add(quotients_[term.id]);
      } else {
        require(term.kind == AtomKind::operand, form, "a formula has an unknown atom");
        result.operand = true;
      }
    }
    return result;
  }

  [[nodiscard]] const Expression& operand(const Expression& expression, int position) const {
    return nest_.expressions[expression.operands.at(position)];
  }

  AxisSet check_expression(const Expression& expression) {
    using enum ExpressionKind;
    const ExpressionKind kind = expression.kind;
    require(kind <= decay && is_dtype(expression.dtype) && expression.operation <= kLastOperation,
            form, "an expression has an unknown kind, dtype or operation");
    require(expression.tier <= (kind == dot ? Tier::fast : Tier::exact) &&
                (kind == scan || !expression.exclusive),
            form, "an expression has a tier or a flag that it does not use");
    require(kind == position || kind == load || expression.formula == Formula{}, form,
            "an expression has a formula that it does not use");
    require(kind == test || kind == bound || kind == load || expression.guard.empty(), form,
            "an expression has a guard that it does not use");
    Mentions used = mentions(expression.formula);
    for (const Formula& condition : expression.guard) used.add(mentions(condition));
    require(kind != bound || !used.operand, form, "the guard of a bound has an operand");

    const int count = operands_of(expression, used.operand);
    for (int position = 0; position < 3; ++position) {
      const ExpressionId id = expression.operands.at(position);
      require(position < count ? id < dependencies_.size() : id == kNone, form,
              "an expression has the wrong operands");
      if (position >= count) continue;
      used.axes |= dependencies_[id];
      require(nest_.expressions[id].kind != update ||
                  ((kind == update || kind == loop) && position == count - 1),
              form, "an update is used as a value");
    }
    require(!used.operand || operand(expression, 0).kind == bound, bounds,
            "an index that comes from data has no bound");
    require(is_well_typed(expression), form, "an expression has a wrong dtype, slot or value");

    const bool has_axis = kind >= state;
    require(has_axis ? expression.axis < nest_.axes.size() &&
                           (nest_.axes[expression.axis].role == AxisRole::step) == (kind <= loop)
                     : expression.axis == kNone,
            form, "an expression has the wrong axis");
    if (!has_axis) return used.axes;
    const AxisSet axis = axis_bit(expression.axis);
    if (kind == state || kind == update) return carried_[expression.axis] |= used.axes | axis;
    return kind == scan ? used.axes | axis : used.axes & ~axis;
  }

  /// Each step axis has one chain of updates, with one for each state, and results that follow it.
  void check_loops() const {
    using enum ExpressionKind;
    std::vector<ExpressionId> last(nest_.axes.size(), kNone);
    std::vector<int> updates(nest_.expressions.size());
    for (ExpressionId id = 0; id < updates.size(); ++id) {
      const Expression& each = nest_.expressions[id];
      if (each.kind != update) continue;
      const ExpressionId earlier = std::exchange(last[each.axis], id);
      require(each.operands[2] == (earlier == kNone ? each.operands[0] : earlier), form,
              "a loop's updates are not one chain");
      ++updates[each.operands[0]];
    }
    for (ExpressionId id = 0; id < updates.size(); ++id) {
      const Expression& each = nest_.expressions[id];
      require(each.kind != loop || each.operands[1] == last[each.axis], form,
              "a result does not follow its loop's last update");
      if (each.kind != state) continue;
      require(updates[id] == 1, form, "a state has not exactly one update");
      require(!contains(dependencies_[each.operands[0]], each.axis), form,
              "an initial value depends on its own loop");
    }
  }

  static int operands_of(const Expression& expression, bool has_operand_atom) {
    switch (expression.kind) {
      case ExpressionKind::bound:
      case ExpressionKind::state:
      case ExpressionKind::reduce:
      case ExpressionKind::scan: return 1;
      case ExpressionKind::update: return 3;
      case ExpressionKind::loop:
      case ExpressionKind::dot:
      case ExpressionKind::decay: return 2;
      case ExpressionKind::map: return operand_count(expression.operation);
      default: return has_operand_atom ? 1 : 0;
    }
  }

  [[nodiscard]] bool is_well_typed(const Expression& expression) const {
    const DType dtype = expression.dtype;
    const Parameter number = range(expression.value);
    switch (expression.kind) {
      case ExpressionKind::constant: return expression.value.is_constant() || is_integer(dtype);
      case ExpressionKind::scalar: return expression.slot < nest_.scalar_count;
      case ExpressionKind::position: return is_integer(dtype) && is_word(dtype);
      case ExpressionKind::test: return dtype == DType::bool_;
      case ExpressionKind::bound:
        return dtype == DType::int64 && operand(expression, 0).dtype == dtype && number.least >= 1;
      case ExpressionKind::load: return expression.slot < nest_.input_count;
      case ExpressionKind::map: return is_well_typed_map(expression);
      case ExpressionKind::state: return operand(expression, 0).dtype == dtype;
      case ExpressionKind::update:
        if (operand(expression, 1).dtype != dtype) return false;
        [[fallthrough]];
      case ExpressionKind::loop: {
        const Expression& state = operand(expression, 0);
        return state.kind == ExpressionKind::state && state.dtype == dtype &&
               state.axis == expression.axis;
      }
      case ExpressionKind::reduce:
      case ExpressionKind::scan:
        return is_word(dtype) && is_fold(expression.operation) &&
               operand(expression, 0).dtype == dtype;
      case ExpressionKind::dot:
      case ExpressionKind::decay: break;
    }
    const DType factor = operand(expression, 0).dtype;
    if (operand(expression, 1).dtype != factor) return false;
    if (expression.tier != Tier::exact) return dtype == DType::float32 && is_tensor_operand(factor);
    return dtype == factor &&
           (expression.kind == ExpressionKind::dot ? is_word(dtype) : dtype == DType::float32);
  }

  [[nodiscard]] bool is_well_typed_map(const Expression& map) const {
    const int count = operand_count(map.operation);
    const DType last = operand(map, count - 1).dtype;
    for (int position = 0; position < count; ++position) {
      const bool selects = map.operation == Operation::select && position == 0;
      if (operand(map, position).dtype != (selects ? DType::bool_ : last)) return false;
    }
    return is_defined(map.operation, map.dtype, last);
  }

  void check_output(const Output& output) const {
    require(output.expression < dependencies_.size() && are_axes(nest_, output.axes), form,
            "an output names no expression or axis");
    const Mentions offset = mentions(output.offset);
    require(
        !offset.operand && ((offset.axes | dependencies_[output.expression]) & ~output.axes) == 0,
        form, "an output depends on an axis that it does not span");
    for_each_axis(output.axes, [&](AxisId axis) {
      require(nest_.axes[axis].role != AxisRole::step, form, "an output spans a loop's steps");
    });
  }

  const Nest& nest_;
  std::vector<Mentions> quotients_;
  std::vector<AxisSet> dependencies_;
  std::vector<AxisSet> carried_;  ///< For each step axis, what its states depend on.
};

}  // namespace

std::vector<AxisSet> check_nest_form(const Nest& nest) { return NestForm(nest).run(); }

}  // namespace samebits::checker
