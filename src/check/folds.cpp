#include "check/folds.h"

#include "check/affine.h"
#include "check/nest_form.h"
#include "check/obligation.h"
#include "check/orders.h"

namespace samebits::checker {
namespace {

using enum Obligation;

/// The bits that `pad` supplies.
Bits padding_for(Operation operation, DType dtype) {
  return operation == Operation::add ? 0 : identity_of(operation, dtype);
}

/// The fold that an instruction claims to work on. `actor` supplies the operation and dtype.
const Expression& claimed_fold(const Scope& scope, ExpressionId id, const Instruction& actor) {
  require(id < scope.nest().expressions.size(), form, "it names no expression");
  const Expression& fold = scope.nest().expressions[id];
  require(fold.kind >= ExpressionKind::reduce, value, "its expression is not a fold");
  require(actor.operation == fold_operation(fold) && actor.dtype == fold.dtype, value,
          "its operation or dtype is not its fold's");
  return fold;
}

const Expression& claimed_scan(const Scope& scope, const Instruction& instruction) {
  const Expression& scan = claimed_fold(scope, instruction.expression, instruction);
  require(scan.kind == ExpressionKind::scan, value, "its expression is not a scan");
  return scan;
}

/// Shows that the value is the identity wherever `coordinate` is past the end of the fold's axis.
void require_padded(const Scope& scope, const Expression& fold, const Fact& fact,
                    const Affine& coordinate) {
  const bool is_padded = contains(fact.padded, fold.axis) &&
                         fact.padding == padding_for(fold_operation(fold), fold.dtype);
  require(is_padded || scope.in_range(coordinate, fold.axis), value,
          "an operand past the end of the axis may not be the identity");
}

Fact as_padded_partial(Fact fact, ExpressionId id, const Expression& fold) {
  fact.kind = FactKind::partial;
  fact.expression = id;
  // What does not depend on the axis is the same at coordinate 0.
  if (!contains(fact.axes, fold.axis)) fact.set(fold.axis, {});
  fact.padded = fold.kind == ExpressionKind::scan ? 0 : axis_bit(fold.axis);
  fact.padding = padding_for(fold_operation(fold), fold.dtype);
  return fact;
}

/// An operand as a partial result of the fold. An element is one with no steps.
Fact partial_of(const Scope& scope, ExpressionId id, const Fact& operand) {
  const Expression& fold = scope.nest().expressions[id];
  if (operand.kind != FactKind::partial || operand.expression != id) {
    require(fold.kind < ExpressionKind::dot, value, "an operand is not a part of its fold");
    require_element(operand, fold.operands[0]);
  }
  if (fold.kind != ExpressionKind::scan)
    require_padded(scope, fold, operand, operand.at(fold.axis));
  return as_padded_partial(operand, id, fold);
}

/// Shows that the two are the dot's factors at one place on its axis, or zeros past its end.
void require_factors(const Scope& scope, const Expression& dot, const Fact& left,
                     const Fact& right) {
  require(dot.kind == ExpressionKind::dot, value, "its expression is not a dot");
  const bool swapped = left.expression != dot.operands[0];
  require_element(left, dot.operands[swapped ? 1 : 0]);
  require_element(right, dot.operands[swapped ? 0 : 1]);
  // One zero factor is not enough: the other might be infinite.
  const Affine& coordinate = (contains(left.axes, dot.axis) ? left : right).at(dot.axis);
  require_padded(scope, dot, left, coordinate);
  require_padded(scope, dot, right, coordinate);
}

Fact product_of(const Scope& scope, ExpressionId id, Fact left, const Fact& right) {
  const Expression& dot = scope.nest().expressions[id];
  require_factors(scope, dot, left, right);
  left.merge_point(right);
  return as_padded_partial(std::move(left), id, dot);
}

/// Folds a partial result over `digits`, the first slowest, as one step.
void take_step(const Scope& scope, Fact& partial, std::span<const VariableId> digits, Step step) {
  const AxisId axis = scope.nest().expressions[partial.expression].axis;
  const Affine number = radix_of(digits, scope.stage().variables);
  if (number.terms.empty()) return;
  const VariableSet folded = variables_of(number);
  require((partial.variables(~axis_bit(axis)) & folded).none(), value,
          "it folds over a variable of another axis");
  const Affine& coordinate = partial.at(axis);
  step.count = plus(scope.most_anywhere(number), 1);
  step.stride = coefficient_of(coordinate, number.terms[0].variable) / number.terms[0].coefficient;
  require(step.stride > 0, coverage, "it folds over a variable that does not move along the axis");
  Affine first = without(coordinate, folded);
  Affine walked = first;
  add_to(walked, number, step.stride);
  require(walked == coordinate, order, "its variables do not walk along the axis in even steps");
  partial.set(axis, std::move(first));
  partial.steps.push_back(step);
}

/// The variables that an accumulator folds over, the first slowest. Shows that their loops skip
/// only what lies past the end of an axis.
std::vector<VariableId> digits_of(const Scope& scope, const Instruction& accumulate,
                                  const Fact& partial) {
  std::vector<VariableId> digits;
  for (const Level& level : scope.levels()) {
    if (level.start < accumulate.operands[0]) continue;
    digits.push_back(level.variable);
    require(level.leave == nullptr || accumulate.opcode == Opcode::decay, coverage,
            "its loop may be left early");
    if (level.axis == kNone || scope.always_passes(level.limit, level.axis)) continue;
    require(contains(partial.axes, level.axis) && dominates(partial.at(level.axis), level.limit),
            coverage, "a loop's limit may skip elements of the fold");
  }
  digits.insert(digits.end(), accumulate.variables.begin(), accumulate.variables.end());
  return digits;
}

/// The fold of an instruction that accumulates, which its accumulator must claim too.
const Expression& accumulated_fold(const Scope& scope, const Instruction& accumulate) {
  claimed_fold(scope, accumulate.expression, scope.stage().instructions[accumulate.operands[0]]);
  const Expression& fold = claimed_fold(scope, accumulate.expression, accumulate);
  require((fold.kind == ExpressionKind::decay) == (accumulate.opcode == Opcode::decay), value,
          "its expression is another kind of fold");
  return fold;
}

/// Shows that an operand's fragment counts one aligned step of the dot's axis, in any order, and
/// takes that out of its point. Returns the coordinate within the step, by position.
std::vector<int64_t> take_depth(Fact& factor, AxisId axis, std::span<const VariableId> depth) {
  std::vector<int64_t> strides;
  for (const VariableId variable : depth) {
    require(!factor.variables(~axis_bit(axis))[variable], value,
            "it folds over a variable of another axis");
    strides.push_back(coefficient_of(factor.at(axis), variable));
    factor.substitute(variable, 0);
  }
  for (int64_t stride = 1; stride < int64_t{1} << depth.size(); stride *= 2) {
    require(std::ranges::count(strides, stride) == 1, order, "a fragment does not hold one step");
  }
  return strides;
}

/// Whether the expression is `otherwise` wherever the test fails.
bool is_constant_unless(const Nest& nest, ExpressionId id, ExpressionId test, Bits otherwise) {
  const Expression& select = nest.expressions[id];
  if (select.kind != ExpressionKind::map || select.operation != Operation::select) return false;
  const Expression& constant = nest.expressions[select.operands[2]];
  return select.operands[0] == test && constant.kind == ExpressionKind::constant &&
         constant.value.is(static_cast<int64_t>(otherwise));
}

/// Shows that once the loop is left, each further step would multiply by 1 and add +0.
void check_leaving(const Scope& scope, const Level& level, const Expression& decay,
                   const Fact& step) {
  constexpr Bits kOne = 0x3F800000;
  const Instruction& leave = *level.leave;
  require(is_constant_unless(scope.nest(), decay.operands[0], leave.expression, 0) &&
              is_constant_unless(scope.nest(), decay.operands[1], leave.expression, kOne),
          coverage, "the steps that it leaves out may change the fold");
  for (const Formula& condition : scope.nest().expressions[leave.expression].guard) {
    for (const FormulaTerm& term : condition.terms) {
      const Affine own = scope.simplified(leave.coordinates[term.id]);
      const Affine& theirs = step.at(term.id);
      const bool is_most =
          term.coefficient.value < 0
              ? dominates(theirs, own)
              : coefficient_of(own, level.variable) == 0 &&
                    coefficient_of(theirs, level.variable) == 0 &&
                    scope.most_anywhere(excess(theirs, {.terms = own.terms})) <= own.constant;
      require(contains(step.axes, term.id) && is_most, coverage,
              "its loop may be left while the test holds for some element");
    }
  }
}

void require_prefix(const Fact& fact, ExpressionId scan) {
  require(fact.kind == FactKind::prefix && fact.expression == scan, value,
          "an operand is not a prefix of its scan");
}

/// The prefix that ends `width` elements after the start of `block`.
Fact prefix_after(Fact block, AxisId axis, int64_t width) {
  Affine end = block.at(axis);
  end.constant = plus(end.constant, width);
  block.set(axis, std::move(end));
  block.kind = FactKind::prefix;
  block.padded = axis_bit(axis);
  block.steps.clear();
  return block;
}

}  // namespace

Fact infer_pad(const Scope& scope, const Instruction& pad, Fact operand) {
  require(is_fold(pad.operation) && (is_word(pad.dtype) || pad.operation == Operation::add), form,
          "its operation has no identity");
  if (operand.kind != FactKind::element) {
    const Expression& fold = claimed_fold(scope, operand.expression, pad);
    require(operand.kind == FactKind::partial && fold.axis == pad.axis, value,
            "it pads neither an element nor a fold along that axis");
  }
  Affine coordinate = scope.simplified(pad.coordinates[0]);
  if (contains(operand.axes, pad.axis)) {
    require(operand.at(pad.axis) == coordinate, value, "its coordinate is not its operand's");
  } else {
    operand.set(pad.axis, std::move(coordinate));
  }
  const Bits padding = padding_for(pad.operation, pad.dtype);
  operand.padded = axis_bit(pad.axis) | (operand.padding == padding ? operand.padded : 0);
  operand.padding = padding;
  return operand;
}

Fact infer_reduce(const Scope& scope, const Instruction& reduce, const Fact& operand) {
  claimed_fold(scope, reduce.expression, reduce);
  Fact partial = partial_of(scope, reduce.expression, operand);
  take_step(scope, partial, {&reduce.variable, 1}, {.order = reduce.order});
  return partial;
}

Fact infer_accumulate(const Scope& scope, const Instruction& accumulate, const Fact& operand,
                      const Fact* factor) {
  const ExpressionId id = accumulate.expression;
  const Expression& fold = accumulated_fold(scope, accumulate);
  require(fold.kind != ExpressionKind::scan || fold.operation != Operation::add ||
              !is_float(fold.dtype),
          value, "an accumulator starts from +0, which would lose a scan's -0");
  Fact partial = factor ? product_of(scope, id, operand, *factor) : partial_of(scope, id, operand);
  if (factor != nullptr && fold.tier != Tier::exact) {
    const int64_t step = tensor_step(scope.nest().expressions[fold.operands[0]].dtype);
    int64_t products = 1;
    for (size_t index = accumulate.variables.size(); index-- > 0 && products < step;) {
      products = times(products, scope.variable(accumulate.variables[index]).extent);
    }
    require(products == step, order, "its last variables do not count one step");
  }
  const FoldOrder in_order = scope.stage().instructions[accumulate.operands[0]].order;
  take_step(scope, partial, digits_of(scope, accumulate, partial),
            {.order = in_order, .fused = factor != nullptr});
  return partial;
}

Fact infer_multiply(const Scope& scope, const Instruction& multiply, Fact left, Fact right) {
  const Expression& dot = accumulated_fold(scope, multiply);
  require(dot.tier != Tier::exact, value, "its dot is not one for tensor cores");
  require_factors(scope, dot, left, right);
  const Fragment& of_left = multiply.fragments[0];
  const Fragment& of_right = multiply.fragments[1];
  const Fragment& of_total = multiply.fragments[2];
  require(take_depth(left, dot.axis, of_left.columns) == take_depth(right, dot.axis, of_right.rows),
          value, "its fragments hold the step in different orders");
  left.rename(of_left.rows, of_total.rows);
  right.rename(of_right.columns, of_total.columns);
  left.merge_point(right);
  Fact partial = as_padded_partial(std::move(left), multiply.expression, dot);
  require((partial.variables(axis_bit(dot.axis)) & variables_of(of_total)).none(), value,
          "its rows or columns move along the contracted axis");

  // The steps and what is folded around them make one chain.
  const int64_t step = int64_t{1} << of_left.columns.size();
  take_step(scope, partial, digits_of(scope, multiply, partial), {});
  const Step steps = partial.steps.empty() ? Step{step} : partial.steps[0];
  require(steps.stride == step, order, "its steps do not follow each other");
  partial.steps = {{.count = times(steps.count, step), .fused = true}};
  return partial;
}

Fact infer_decay(const Scope& scope, const Instruction& decay, Fact term, const Fact& factor) {
  const Expression& fold = accumulated_fold(scope, decay);
  require_element(term, fold.operands[0]);
  require_element(factor, fold.operands[1]);
  term.merge_point(factor);
  // No padding leaves a decay as it is, so its one loop must stop at the end of the axis.
  const Level& level = scope.levels().back();
  if (!contains(term.axes, fold.axis)) {
    term.set(fold.axis, scope.simplified(Affine{.terms = {{level.variable, 1}}}));
  }
  require(scope.in_range(term.at(fold.axis), fold.axis), value, "it may run past its axis");
  const std::vector<VariableId> digits = digits_of(scope, decay, term);
  require(digits.size() == 1, form, "it does not fold over exactly one loop");
  if (level.leave != nullptr) check_leaving(scope, level, fold, term);
  Fact partial = as_padded_partial(std::move(term), decay.expression, fold);
  take_step(scope, partial, digits, {.fused = true});
  return partial;
}

Fact infer_total(const Scope& scope, const Instruction& total, Fact accumulated) {
  claimed_fold(scope, accumulated.expression, total);
  return accumulated;
}

Fact infer_finish(const Scope& scope, const Instruction& finish, const Fact& operand) {
  const Expression& fold = claimed_fold(scope, finish.expression, finish);
  Fact result;
  if (fold.kind == ExpressionKind::scan) {
    require_prefix(operand, finish.expression);
    result = operand;
    if (!fold.exclusive) {
      Affine last = operand.at(fold.axis);
      require(last.constant >= 1 && contains(operand.padded, fold.axis), value,
              "its operand is not an inclusive prefix");
      --last.constant;
      result.set(fold.axis, std::move(last));
    }
  } else {
    result = partial_of(scope, finish.expression, operand);
    require(is_zero(result.at(fold.axis)), coverage, "the fold is not complete");
    check_complete(fold, result.steps, scope.extent(fold.axis).most);
    result.forget(fold.axis);
  }
  result.kind = FactKind::element;
  result.padded = 0;
  result.steps.clear();
  return result;
}

Fact infer_identity(const Scope& scope, const Instruction& identity) {
  const Expression& scan = claimed_scan(scope, identity);
  // The empty prefix is the same in every row, so the fact needs no other axis.
  return prefix_after({.expression = identity.expression}, scan.axis, 0);
}

Fact infer_choose(const Scope& scope, const Instruction& choose, const Fact& low,
                  const Fact& high) {
  require_prefix(low, low.expression);
  require_prefix(high, low.expression);
  const AxisId axis = scope.nest().expressions[low.expression].axis;
  Affine end = substituted(low.at(axis), choose.variable, 0);
  const Affine high_end = substituted(high.at(axis), choose.variable, 1);
  require(high_end.terms == end.terms && high_end.constant > end.constant, value,
          "its prefixes are not a positive constant apart");
  add_to(end, {.terms = {{choose.variable, 1}}}, high_end.constant - end.constant);
  Fact result = low;
  result.merge_point(high, axis_bit(axis));
  result.set(axis, std::move(end));
  result.padded &= high.padded;
  return result;
}

Fact infer_combine(const Scope& scope, const Instruction& combine, const Fact& before,
                   const Fact& block) {
  const Expression& scan = claimed_scan(scope, combine);
  require_prefix(before, combine.expression);
  Fact tree = partial_of(scope, combine.expression, block);
  const int64_t width = tree_width(scan, tree.steps);
  tree.merge_point(before);
  require(divisor_of(tree.at(scan.axis)) % times(width, 2) == 0, order,
          "the prefix does not end at a multiple of twice the block");
  return prefix_after(std::move(tree), scan.axis, width);
}

Fact infer_prefix(const Scope& scope, const Instruction& prefix, const Fact& operand) {
  const Expression& scan = claimed_scan(scope, prefix);
  require(scope.levels().back().variable == prefix.variable, form,
          "its variable is not the innermost");
  Fact tree = partial_of(scope, prefix.expression, operand);
  const int64_t width = tree_width(scan, tree.steps);
  require(tree.at(scan.axis) == scope.simplified(Affine{.terms = {{prefix.variable, width}}}) &&
              !tree.variables(~axis_bit(scan.axis))[prefix.variable],
          value, "its operands are not the totals of one row's blocks, from the first on");
  return prefix_after(std::move(tree), scan.axis, width);
}

Fact infer_previous(const Scope& scope, const Instruction& previous, Fact prefix) {
  const AxisId axis = claimed_fold(scope, prefix.expression, previous).axis;
  prefix.set(axis, {.terms = prefix.at(axis).terms});
  return prefix;
}

}  // namespace samebits::checker
