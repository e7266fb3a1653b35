/// Decays without tensor cores. Lanes run along the rows, so a block's reductions need no shuffle,
/// and what a block's folds share waits in regions.
#include "schedule/decay.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "schedule/generators.h"
#include "schedule/stash.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

/// A `leave` for the first step at which no row of the tile is live, if the decays say where they
/// are.
std::optional<Instruction> early_end(const StageBuilder& builder,
                                     const std::vector<ExpressionId>& decays, const Point& point) {
  const std::vector<Expression>& expressions = builder.analysis.nest.expressions;
  const ExpressionId test = expressions[expressions[decays[0]].operands[0]].operands[0];
  for (const ExpressionId decay : decays) {
    for (const size_t side : {0, 1}) {
      const Expression& select = expressions[expressions[decay].operands.at(side)];
      if (select.operation != Operation::select || select.operands[0] != test) return std::nullopt;
    }
  }
  if (expressions[test].kind != ExpressionKind::test || expressions[test].guard.size() != 1)
    return std::nullopt;
  Point corner(point.size());
  for (const auto& [coefficient, kind, axis] : expressions[test].guard[0].terms) {
    if (kind != AtomKind::axis || !coefficient.is_constant()) return std::nullopt;
    for (const AffineTerm& term : point[axis].terms) {
      const Variable& variable = builder.stage.variables[term.variable];
      if (variable.kind == grid || variable.kind == loop) {
        corner[axis].terms.push_back(term);
      } else if (coefficient.value > 0) {
        corner[axis].constant += term.coefficient * (variable.extent - 1);
      }
    }
  }
  return Instruction{
      .opcode = Opcode::leave, .dtype = DType::bool_, .expression = test, .coordinates = corner};
}

constexpr int kColumnBits = 7;

class NestedLanes {
 public:
  NestedLanes(const Analysis& analysis, const Nesting& nesting)
      : analysis_(analysis),
        nesting_(nesting),
        expressions_(analysis.nest.expressions),
        lead_(nesting.rows != kNone ? nesting.rows : analysis.lead_axis(analysis.parallel)),
        columns_(nesting.columns == lead_ ? kNone : nesting.columns),
        replays_(expressions_[nesting.outer].tier != Tier::exact) {
    // Each thread's share of a block is unrolled, so long code takes more threads.
    const int share =
        analysis.profile.target == Target::cuda ? 4 : bits_for(analysis.affordable_items(16));
    const int warps = std::min(bits_for(analysis.most(nesting.block)) - share,
                               bits_for(analysis.profile.max_warps));
    while (analysis.is_gpu() && std::ssize(warps_) < std::max(warps, analysis.warp_bits_for(8))) {
      warps_.push_back({warp, 2, static_cast<int>(warps_.size())});
    }
  }

  void generate(Kernel& kernel) const {
    StageBuilder builder(analysis_, kernel, lay_out(), lead_);
    if (nesting_.inner != kNone) {
      const Expression& inner = expressions_[nesting_.inner];
      for (const ExpressionId factor : std::span(inner.operands).first(2)) {
        if (analysis_.depends(factor, nesting_.block) || analysis_.depends(factor, analysis_.row))
          continue;
        // A dot reads whole steps.
        const int bits = std::max(bits_for(analysis_.most(inner.axis)), 5);
        // Half of the shared memory is for the weights.
        if ((analysis_.profile.lanes * int64_t{8} << bits) > analysis_.profile.shared_bytes)
          continue;
        stash(builder, factor, builder.point(), lead_, inner.axis, stash_digits(2, bits));
      }
    }
    const auto prepare = [&](ExpressionId fold, const Point& point) {
      stash_for(builder, fold, point);
    };
    run_decays(builder, prepare, [&] { builder.barrier(); });
    builder.commit();
  }

 private:
  [[nodiscard]] Layout lay_out() const {
    constexpr int64_t kLongInner = 128;
    Layout layout(analysis_);
    layout.add_simd_lanes(lead_);
    const bool is_long =
        nesting_.inner != kNone && analysis_.most(expressions_[nesting_.inner].axis) > kLongInner;
    const bool is_light =
        !replays_ && !is_long && layout.parallel_tiles() >= 2.0 * analysis_.profile.units;
    if ((is_light && analysis_.profile.target == Target::cuda) || !analysis_.is_gpu())
      layout.add_bits(lead_, unrolled, 1);
    const int column_bits =
        columns_ == kNone ? 0 : std::min(layout.remaining_bits(columns_), kColumnBits);
    const int warps = std::min(column_bits, static_cast<int>(warps_.size()));
    if (columns_ != kNone) {
      layout.add_bits(columns_, unrolled, column_bits - warps);
      layout.add_digits(columns_, std::span(warps_).first(warps));
    }
    if (analysis_.is_gpu()) {
      // A sum takes its lowest bits last.
      layout.add_digits(nesting_.block, warps_);
      layout.add_bits(nesting_.block, unrolled, layout.remaining_bits(nesting_.block));
    }
    layout.add_grid();
    return layout;
  }

  /// Registers, then a GPU's warps, then a loop, for `bits` in all.
  [[nodiscard]] Digits stash_digits(int registers, int bits) const {
    std::vector<Variable> variables(std::min(registers, bits));
    variables.insert(variables.end(), warps_.begin(), warps_.end());
    variables.resize(std::min<size_t>(variables.size(), bits));
    Layout layout(analysis_);
    layout.add_digits(0, variables);
    layout.add(0, loop, (int64_t{1} << bits) / layout.span(0));
    return layout.digits[0];
  }

  void stash_for(StageBuilder& builder, ExpressionId fold, const Point& point) const {
    const AxisId block = nesting_.block;
    const ExpressionId operand = expressions_[fold].operands[0];
    if (analysis_.is_gpu()) {
      // Each thread has its own elements in registers, which is all that a reduction needs.
      if (fold == nesting_.outer)
        stash(builder, operand, point, lead_, block, builder.layout.digits[block]);
      return;
    }
    // Accumulators take half of the registers.
    const int registers = replays_ ? 1 : bits_for(analysis_.profile.vector_registers) - 2;
    const ExpressionId source =
        fold == nesting_.outer ? Product(analysis_, fold).factors[0].source : operand;
    stash(builder, source, point, lead_, block,
          stash_digits(registers, bits_for(analysis_.most(block))));
    if (fold != nesting_.outer || columns_ == kNone) return;
    const int bits = std::min(bits_for(analysis_.most(columns_)), kColumnBits);
    stash(builder, fold, point, lead_, columns_, stash_digits(registers, bits));
  }

  const Analysis& analysis_;
  const Nesting& nesting_;
  const std::vector<Expression>& expressions_;
  AxisId lead_;
  AxisId columns_;
  bool replays_;
  std::vector<Variable> warps_;
};

/// Each lane computes all that its own element needs.
void generate_lone_lanes(const Analysis& analysis, const Nesting& nesting, Kernel& kernel) {
  const AxisId lead = analysis.lead_axis(analysis.parallel);
  Layout layout(analysis);
  layout.add_simd_lanes(lead);
  if (nesting.block != kNone)
    layout.add_bits(nesting.block, loop, layout.remaining_bits(nesting.block));
  layout.add_grid();
  StageBuilder builder(analysis, kernel, layout, lead);
  run_decays(builder, [](ExpressionId, const Point&) {}, [] {});
  builder.commit();
}

}  // namespace

Nesting::Nesting(const Analysis& analysis) {
  const std::vector<Expression>& expressions = analysis.nest.expressions;
  // The last fold along an inner axis is one of the block's.
  for (ExpressionId id = expressions.size(); id-- > 0;) {
    const AxisId axis = expressions[id].axis;
    if (axis == kNone || axis == analysis.row) continue;
    if (block == kNone) block = axis;
    if (expressions[id].kind == ExpressionKind::dot) (axis == block ? outer : inner) = id;
  }
  if (outer == kNone) return;
  const Product product(analysis, outer);
  rows = product.factors[0].axis;
  columns = product.factors[1].axis;
}

void run_decays(StageBuilder& builder,
                const std::function<void(ExpressionId, const Point&)>& prepare,
                const std::function<void()>& end_step) {
  const Analysis& analysis = builder.analysis;
  const std::vector<Expression>& expressions = analysis.nest.expressions;
  std::vector<ExpressionId> decays = analysis.row_folds();
  std::erase_if(decays,
                [&](ExpressionId id) { return expressions[id].kind != ExpressionKind::decay; });
  std::vector<ValueId> totals(decays.size());
  std::ranges::transform(decays, totals.begin(), [&](ExpressionId decay) {
    return builder.append(builder.for_fold(Opcode::accumulator, decay));
  });

  Point point = builder.point();
  const VariableId step =
      builder.open_loop(analysis.row, {loop, analysis.most(analysis.row)}, point[analysis.row]);
  if (std::optional<Instruction> leave = early_end(builder, decays, point))
    builder.append(std::move(*leave));
  const AxisId block = Nesting(analysis).block;
  for (ExpressionId id = 0; id < expressions.size(); ++id) {
    const ExpressionId operand = expressions[id].operands[0];
    if (block != kNone && expressions[id].axis == block) {
      prepare(id, point);
      builder.value(id, point);
    } else if (expressions[id].kind == ExpressionKind::scan) {
      const ValueId element = builder.padded(builder.value(operand, point), operand, id, point);
      Instruction prefix = builder.for_fold(Opcode::prefix, id, {element, kNone, kNone});
      prefix.variable = step;
      ValueId value = builder.append(std::move(prefix));
      if (expressions[id].exclusive)
        value = builder.append(builder.for_fold(Opcode::previous, id, {value, kNone, kNone}));
      builder.provide(id, point, builder.finish(value, id));
    }
  }
  for (size_t i = 0; i < decays.size(); ++i) {
    const ValueId term = builder.value(expressions[decays[i]].operands[0], point);
    const ValueId factor = builder.value(expressions[decays[i]].operands[1], point);
    builder.append(builder.for_fold(Opcode::decay, decays[i], {totals[i], term, factor}));
  }
  end_step();
  builder.close_loops();

  for (size_t i = 0; i < decays.size(); ++i) {
    const ValueId total =
        builder.append(builder.for_fold(Opcode::total, decays[i], {totals[i], kNone, kNone}));
    builder.provide(decays[i], builder.point(), builder.finish(total, decays[i]));
  }
  builder.store_outputs(builder.point());
}

void generate_decay(const Analysis& analysis, bool plain, Kernel& kernel) {
  const Nesting nesting(analysis);
  const bool fits =
      nesting.outer != kNone &&
      analysis.profile.lanes * analysis.most(nesting.block) * 8 <= analysis.profile.shared_bytes;
  if (plain || !fits) {
    kernel.name = "decay";
    generate_lone_lanes(analysis, nesting, kernel);
  } else if (!generate_decay_on_cores(analysis, nesting, kernel)) {
    kernel.name = "decay_nested";
    NestedLanes(analysis, nesting).generate(kernel);
  }
}

}  // namespace samebits::scheduling
