/// Decays whose dots run on tensor cores. The inner dot's accumulator is laid out as the outer
/// dot's left operand must be, so a block never leaves the registers.
#include <algorithm>
#include <optional>

#include "schedule/decay.h"
#include "schedule/queue.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

constexpr int kColumnBits = 7;
constexpr int kLeastQueuedBits = 6;

/// The inner dot's factors, as the rows' and the block's.
struct InnerFactors {
  ExpressionId of_rows = kNone;
  ExpressionId of_block = kNone;
};

std::optional<InnerFactors> inner_factors(const Analysis& analysis, const Nesting& nesting) {
  if (nesting.inner == kNone || !analysis.has_cores_for(nesting.inner)) return std::nullopt;
  const auto& operands = analysis.nest.expressions[nesting.inner].operands;
  const size_t left = analysis.depends(operands[0], nesting.block) ? 1 : 0;
  const InnerFactors factors{operands.at(left), operands.at(1 - left)};
  const bool is_matrix = !analysis.depends(factors.of_rows, nesting.block) &&
                         !analysis.depends(factors.of_block, nesting.rows);
  return is_matrix ? std::optional(factors) : std::nullopt;
}

/// Whether warpgroups can do the work, with the rows' factor held for the whole row.
bool suits_queues(const Analysis& analysis, const Nesting& nesting, const InnerFactors& factors) {
  constexpr int64_t kLongestInner = 256;
  constexpr int64_t kLeastRows = 33;
  const std::vector<Expression>& expressions = analysis.nest.expressions;
  const AxisId inner = expressions[nesting.inner].axis;
  const ExpressionId last = expressions[nesting.outer].operands[1];
  return analysis.profile.warpgroups && is_half(expressions[factors.of_rows].dtype) &&
         is_half(expressions[last].dtype) && analysis.most(inner) <= kLongestInner &&
         analysis.typical(nesting.rows) >= kLeastRows &&
         !analysis.depends(factors.of_rows, analysis.row) &&
         analysis.depends(factors.of_rows, inner) &&
         analysis.depends(factors.of_rows, nesting.rows) &&
         analysis.depends(factors.of_block, inner) &&
         analysis.depends(factors.of_block, nesting.block) && analysis.depends(last, nesting.block);
}

/// Computes the decays' terms and factors that do not vary with the columns.
void compute_for_rows(StageBuilder& builder, AxisId columns, const Point& point) {
  const std::vector<Expression>& expressions = builder.analysis.nest.expressions;
  for (const ExpressionId decay : builder.analysis.row_folds()) {
    if (expressions[decay].kind != ExpressionKind::decay) continue;
    for (const ExpressionId part : std::span(expressions[decay].operands).first(2)) {
      if (!builder.analysis.depends(part, columns)) builder.value(part, point);
    }
  }
}

/// With a `queue`, its next tile is awaited before the dot and released after it. The rows' own
/// arithmetic runs beside the dot whose left factor is in registers.
void give_recipe(StageBuilder& builder, ExpressionId dot, const Side& rows, const Side& columns,
                 Queue* queue) {
  builder.recipes[dot] = [=, &builder](const Point& point) {
    const Digits& digits = builder.layout.digits[builder.analysis.nest.expressions[dot].axis];
    const auto meanwhile = [&] {
      if (queue != nullptr && !rows.in_memory) compute_for_rows(builder, columns.axis, point);
    };
    if (queue != nullptr) queue->pass(point);
    const ValueId total = contract(builder, dot, digits, point,
                                   on_tensor_cores(builder, digits, rows, columns, meanwhile));
    if (queue != nullptr) queue->release();
    return builder.finish(total, dot);
  };
}

void run(StageBuilder& builder, const Nesting& nesting) {
  widen_stores(builder, nesting.columns);
  // The outer dot's left factor is ready before its right one is awaited.
  const auto prepare = [&](ExpressionId fold, const Point& point) {
    if (fold != nesting.outer) return;
    if (!builder.stage.persistent) compute_for_rows(builder, nesting.columns, point);
    builder.value(builder.analysis.nest.expressions[fold].operands[0], point);
  };
  run_decays(builder, prepare, [] {});
}

void run_queued(StageBuilder& builder, const Nesting& nesting, const InnerFactors& factors,
                TileSide rows, TileSide columns) {
  const Analysis& analysis = builder.analysis;
  const Expression& outer = analysis.nest.expressions[nesting.outer];
  const int64_t block = analysis.most(nesting.block);
  const int64_t inner = std::max<int64_t>(
      builder.layout.span(analysis.nest.expressions[nesting.inner].axis), 1 << kLeastQueuedBits);
  const int64_t room = analysis.profile.shared_bytes / analysis.element_bytes(outer.operands[1]);
  const int64_t spare = room - (rows.span * inner) - (2 * block * (inner + columns.span));
  const bool has_room = spare >= 0;
  builder.stage.resident_blocks = 1;
  builder.stage.persistent = true;
  Queue held(builder, nesting.inner, factors.of_rows,
             {rows, inner, spare >= rows.span * inner ? 2 : 1});
  Queue first(builder, nesting.inner, factors.of_block, {{nesting.block, block}, inner, 2});
  Queue last(builder, nesting.outer, outer.operands[1], {columns, block, has_room ? 2 : 1});
  give_recipe(builder, nesting.inner, held.side(), first.side(), &first);
  give_recipe(builder, nesting.outer,
              {rows.axis, computed(builder, nesting.outer, outer.operands[0])}, last.side(), &last);
  held.pass(builder.point());
  run(builder, nesting);
  held.release();
}

}  // namespace

bool generate_decay_on_cores(const Analysis& analysis, const Nesting& nesting, Kernel& kernel) {
  if (!analysis.has_cores_for(nesting.outer) || nesting.rows == kNone || nesting.columns == kNone)
    return false;
  const std::optional<InnerFactors> factors = inner_factors(analysis, nesting);
  const bool queued = factors && suits_queues(analysis, nesting, *factors);
  Layout layout(analysis);
  lay_out_fragment_rows(layout, nesting.rows, queued);
  lay_out_fragment_columns(layout, nesting.block, layout.remaining_bits(nesting.block));
  lay_out_fragment_columns(layout, nesting.columns,
                           std::clamp(layout.remaining_bits(nesting.columns),
                                      queued ? kLeastQueuedBits : 0, kColumnBits));
  for (int bit = 0; bit < (queued ? 1 : 2) && layout.parallel_tiles() > analysis.profile.units;
       ++bit) {
    layout.add_bits(nesting.rows, warp, 1);
  }
  if (factors) {
    const AxisId inner = analysis.nest.expressions[nesting.inner].axis;
    const int64_t registers = queued ? int64_t{1} << layout.remaining_bits(inner) : 32;
    lay_out_chain(layout, analysis.nest, nesting.inner, {.registers = registers, .on_cores = true});
  }
  const TileSide rows{nesting.rows, layout.span(nesting.rows)};
  const TileSide columns{nesting.columns, layout.span(nesting.columns)};
  layout.add_grid();
  kernel.name = queued ? "decay_queued" : "decay_fragments";

  StageBuilder builder(analysis, kernel, layout, nesting.rows);
  if (queued) {
    run_queued(builder, nesting, *factors, rows, columns);
  } else {
    const auto give = [&](ExpressionId dot, ExpressionId left, ExpressionId right,
                          AxisId right_axis) {
      give_recipe(builder, dot, {rows.axis, computed(builder, dot, left)},
                  {right_axis, computed(builder, dot, right)}, nullptr);
    };
    const Expression& outer = analysis.nest.expressions[nesting.outer];
    if (factors) give(nesting.inner, factors->of_rows, factors->of_block, nesting.block);
    give(nesting.outer, outer.operands[0], outer.operands[1], columns.axis);
    run(builder, nesting);
  }
  builder.commit();
  return true;
}

}  // namespace samebits::scheduling
