#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/orders.h"
#include "schedule/generators.h"
#include "schedule/product.h"
#include "tile/tensor_cores.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

int64_t chain_length(const Expression& dot) {
  return dot.tier == Tier::exact ? kDotChain : kDotSegment;
}

struct Contraction {
  StageBuilder& builder;
  ExpressionId dot;
  const Digits& digits;
  const Accumulation& accumulation;
  const LoopHook& on_loop;

  /// The three levels of Dot's order go from the inside out: chains, segments, and their tree.
  [[nodiscard]] ValueId run(int level, Point point) const {
    const Expression& expression = builder.analysis.nest.expressions[dot];
    Digits own;
    for (const Digit& digit : std::views::reverse(digits)) {
      const int its_level = (digit.stride >= chain_length(expression) ? 1 : 0) +
                            (digit.stride >= kDotSegment ? 1 : 0);
      if ((digit.kind == loop || digit.kind == unrolled) && its_level == level)
        own.push_back(digit);
    }
    if (level > 0 && own.empty()) return run(level - 1, std::move(point));

    Instruction declaration = builder.for_fold(Opcode::accumulator, dot);
    declaration.order = level == 2 ? FoldOrder::tree : FoldOrder::chain;
    const ValueId accumulator = builder.append(std::move(declaration));
    Instruction accumulate = builder.for_fold(Opcode::accumulate, dot, {accumulator, kNone, kNone});
    int loops = 0;
    for (Digit& digit : own) {
      if (digit.kind == unrolled) {
        accumulate.variables.push_back(digit.variable);
        continue;
      }
      digit.variable = builder.open_loop(expression.axis, digit, point[expression.axis]);
      ++loops;
      if (on_loop) on_loop(digit, point);
    }
    if (level > 0) {
      accumulate.operands[1] = run(level - 1, std::move(point));
      builder.append(std::move(accumulate));
    } else {
      accumulation(std::move(accumulate), point);
    }
    builder.close_loops(loops);
    return builder.append(builder.for_fold(Opcode::total, dot, {accumulator, kNone, kNone}));
  }
};

}  // namespace

Product::Product(const Analysis& analysis, ExpressionId dot) : dot(dot) {
  const std::vector<Expression>& expressions = analysis.nest.expressions;
  for (size_t side = 0; side < 2; ++side) {
    Factor& factor = factors[side];
    factor.source = factor.expression = expressions[dot].operands[side];
    while (expressions[factor.source].kind == ExpressionKind::map &&
           expressions[factor.source].operation == Operation::cast) {
      factor.source = expressions[factor.source].operands[0];
    }
    for (const AxisId axis : analysis.parallel_order(kNone)) {
      const bool is_own = analysis.depends(factor.expression, axis) &&
                          !analysis.depends(expressions[dot].operands[1 - side], axis);
      if (is_own &&
          (factor.axis == kNone || analysis.typical(axis) > analysis.typical(factor.axis))) {
        factor.axis = axis;
      }
    }
    factor.runs_along_row = analysis.reads_along(factor.source, expressions[dot].axis) &&
                            !analysis.reads_along(factor.source, factor.axis);
  }
  // Lanes want an axis that is long enough for them, and along which the output is contiguous.
  const auto appeal = [&](const Factor& factor) -> std::pair<int64_t, bool> {
    if (factor.axis == kNone) return {0, false};
    return {std::min<int64_t>(analysis.typical(factor.axis), 8),
            Analysis::is_contiguous(analysis.access_of(analysis.nest.outputs[0]), factor.axis)};
  };
  wide = appeal(factors[0]) > appeal(factors[1]) ? 0 : 1;
}

void lay_out_chain(Layout& layout, const Nest& nest, ExpressionId dot, ChainShape shape) {
  const Expression& expression = nest.expressions[dot];
  const AxisId axis = expression.axis;
  if (expression.tier != Tier::exact) {
    std::vector<Variable> step =
        fragment_shapes({nest.expressions[expression.operands[0]].dtype})[0].columns;
    if (!shape.on_cores) std::ranges::fill(step, Variable{});
    layout.add_digits(axis, step);
  }
  layout.add_bits(axis, unrolled, bits_for(shape.registers / layout.span(axis)));
  for (const int64_t reach : {shape.tile, chain_length(expression)}) {
    layout.add(axis, loop, std::min(reach / layout.span(axis), layout.remaining(axis)));
  }
}

void lay_out_chain_loops(Layout& layout, AxisId axis) {
  layout.add(axis, loop, std::min(kDotSegment / layout.span(axis), layout.remaining(axis)));
  layout.add(axis, loop, layout.remaining(axis));
}

FactorSource computed(StageBuilder& builder, ExpressionId dot, ExpressionId factor) {
  return [&builder, dot, factor](const Point& point) {
    return builder.padded(builder.value(factor, point), factor, dot, point);
  };
}

Accumulation in_lanes(StageBuilder& builder, FactorSource left, FactorSource right) {
  return [&builder, left = std::move(left), right = std::move(right)](Instruction accumulate,
                                                                      const Point& point) {
    accumulate.operands[1] = left(point);
    accumulate.operands[2] = right(point);
    builder.append(std::move(accumulate));
  };
}

ValueId contract(StageBuilder& builder, ExpressionId dot, const Digits& digits, const Point& point,
                 const Accumulation& accumulation, const LoopHook& on_loop) {
  return Contraction{builder, dot, digits, accumulation, on_loop}.run(2, point);
}

ValueId contract_inner_axis(StageBuilder& builder, ExpressionId dot, Point point) {
  const Expression& expression = builder.analysis.nest.expressions[dot];
  Layout layout(builder.analysis);
  lay_out_chain(layout, builder.analysis.nest, dot, {.registers = 4});
  lay_out_chain_loops(layout, expression.axis);
  Digits& digits = layout.digits[expression.axis];
  for (Digit& digit : digits) {
    if (digit.kind == unrolled) builder.declare(digit);
  }
  point[expression.axis] = coordinate_of(digits);
  const Accumulation products = in_lanes(builder, computed(builder, dot, expression.operands[0]),
                                         computed(builder, dot, expression.operands[1]));
  return builder.finish(contract(builder, dot, digits, point, products), dot);
}

void store_product(StageBuilder& builder, const Product& product, const Point& point,
                   ValueId total) {
  builder.provide(product.dot, point, builder.finish(total, product.dot));
  builder.store_outputs(point);
}

void generate_contraction(const Analysis& analysis, bool plain, Kernel& kernel) {
  const Product product(analysis, analysis.row_folds()[0]);
  const bool is_done = !plain && analysis.is_gpu() &&
                       (generate_queued_product(analysis, product, kernel) ||
                        generate_staged_product(analysis, product, kernel));
  if (!is_done) generate_direct_product(analysis, product, plain, kernel);
}

}  // namespace samebits::scheduling
