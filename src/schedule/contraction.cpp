#include <algorithm>
#include <ranges>

#include "graph/orders.h"
#include "schedule/generators.h"
#include "schedule/product.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

/// Whether a load behind the expression is contiguous along the axis.
bool reads_along(const Analysis& analysis, ExpressionId id, AxisId axis) {
  std::vector<bool> used(id + 1);
  used[id] = true;
  for (++id; id-- > 0;) {
    const Expression& expression = analysis.nest.expressions[id];
    if (!used[id]) continue;
    if (expression.kind == ExpressionKind::load &&
        Analysis::is_contiguous(analysis.access_of(id), axis)) {
      return true;
    }
    for (const ExpressionId operand : expression.operands) {
      if (operand != kNone) used[operand] = true;
    }
  }
  return false;
}

/// The three levels of Dot's order, from the inside out.
int level_of(const Digit& digit) {
  return (digit.stride >= kDotChain ? 1 : 0) + (digit.stride >= kDotSegment ? 1 : 0);
}

class Contraction {
 public:
  Contraction(StageBuilder& builder, const Product& product, const FactorSource& source,
              const LoopHook& on_loop)
      : builder_(builder), dot_(product.dot), source_(source), on_loop_(on_loop) {}

  ValueId run(int level, Point point) {
    const AxisId row = builder_.analysis.row;
    Digits digits;
    for (const Digit& digit : std::views::reverse(builder_.layout.digits[row])) {
      const bool is_serial = digit.kind == loop || digit.kind == unrolled;
      if (is_serial && level_of(digit) == level) digits.push_back(digit);
    }
    if (level > 0 && digits.empty()) return run(level - 1, std::move(point));

    Instruction declaration = builder_.for_fold(Opcode::accumulator, dot_);
    declaration.order = level == 2 ? FoldOrder::tree : FoldOrder::chain;
    const ValueId accumulator = builder_.append(std::move(declaration));
    Instruction accumulate =
        builder_.for_fold(Opcode::accumulate, dot_, {accumulator, kNone, kNone});
    int loops = 0;
    for (Digit& digit : digits) {
      if (digit.kind == unrolled) {
        accumulate.variables.push_back(digit.variable);
        continue;
      }
      digit.variable = builder_.open_loop(row, digit, point[row]);
      ++loops;
      if (on_loop_) on_loop_(digit, point);
    }
    if (level > 0) {
      accumulate.operands[1] = run(level - 1, std::move(point));
    } else {
      std::ranges::copy(source_(point), accumulate.operands.begin() + 1);
    }
    builder_.append(std::move(accumulate));
    builder_.close_loops(loops);
    return builder_.append(builder_.for_fold(Opcode::total, dot_, {accumulator, kNone, kNone}));
  }

 private:
  StageBuilder& builder_;
  ExpressionId dot_;
  const FactorSource& source_;
  const LoopHook& on_loop_;
};

}  // namespace

Product::Product(const Analysis& analysis) : dot(analysis.row_folds()[0]) {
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
    factor.runs_along_row = reads_along(analysis, factor.source, analysis.row) &&
                            !reads_along(analysis, factor.source, factor.axis);
  }
  // Lanes want an axis that is long enough for them, and along which the output is contiguous.
  const auto appeal = [&](const Factor& factor) -> std::pair<int64_t, bool> {
    if (factor.axis == kNone) return {0, false};
    return {std::min<int64_t>(analysis.typical(factor.axis), 8),
            Analysis::is_contiguous(analysis.access_of(analysis.nest.outputs[0]), factor.axis)};
  };
  wide = appeal(factors[0]) > appeal(factors[1]) ? 0 : 1;
}

void lay_out_chain(Layout& layout, AxisId row, int64_t registers, int64_t step) {
  layout.add_bits(row, unrolled, bits_for(registers));
  layout.add(row, loop, std::min(step / layout.span(row), layout.remaining(row)));
  layout.add(row, loop, std::min(kDotChain / layout.span(row), layout.remaining(row)));
}

void lay_out_chain_loops(Layout& layout, AxisId row) {
  layout.add(row, loop, std::min(kDotSegment / kDotChain, layout.remaining(row)));
  layout.add(row, loop, layout.remaining(row));
}

ValueId contract(StageBuilder& builder, const Product& product, const Point& point,
                 const FactorSource& source, const LoopHook& on_loop) {
  return Contraction(builder, product, source, on_loop).run(2, point);
}

void store_product(StageBuilder& builder, const Product& product, const Point& point,
                   ValueId total) {
  builder.provide(product.dot, point, builder.finish(total, product.dot));
  builder.store_outputs(point, false);
}

void generate_contraction(const Analysis& analysis, bool plain, Kernel& kernel) {
  const Product product(analysis);
  if (!plain && analysis.profile.async_copy && generate_staged_product(analysis, product, kernel)) {
    return;
  }
  generate_direct_product(analysis, product, plain, kernel);
}

}  // namespace samebits::scheduling
