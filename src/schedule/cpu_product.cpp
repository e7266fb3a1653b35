/// Writes a CPU product as its plan says. The loops, from the outside in:
///
///     pack the columns;  groups of rows: { pack the rows;  column tiles: row tiles: the chains }
#include "schedule/cpu_product.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

#include "algebra/index.h"
#include "graph/orders.h"

namespace samebits::scheduling {
namespace {

using algebra::ceil_quotient;
using enum VariableKind;

constexpr int64_t kCacheLine = 64;

/// A dimension of a region: the part of an axis's coordinate that a digit counts.
struct Part {
  AxisId axis = kNone;
  Digit digit;
};

std::vector<Affine> cell_at(const std::vector<Part>& parts, const Point& point) {
  std::vector<Affine> cell;
  cell.reserve(parts.size());
  for (const auto& [axis, digit] : parts) cell.push_back(part_within(point[axis], digit));
  return cell;
}

uint32_t add_region(StageBuilder& builder, Space space, ExpressionId expression,
                    const std::vector<Part>& parts) {
  Digits digits;
  for (const Part& part : parts) digits.push_back(part.digit);
  return builder.add_region(space, builder.analysis.nest.expressions[expression].dtype, digits);
}

/// The digits of an axis that one task counts.
Digits within_task(Digits digits) {
  std::erase_if(digits, [](const Digit& digit) { return digit.kind == grid; });
  return digits;
}

/// A part of a factor, copied to where register tiles read it fastest.
class Panel {
 public:
  /// `fill` has the digits with which to write the `parts`, and `order` its loops' axes, the
  /// outermost first.
  Panel(StageBuilder& builder, ExpressionId dot, ExpressionId factor, std::vector<Part> parts,
        Layout fill, const std::vector<AxisId>& order, Point point)
      : builder_(builder), dot_(dot), factor_(factor), parts_(std::move(parts)) {
    region_ = add_region(builder, Space::shared, factor, parts_);
    // Lines that lie a power of two apart would evict each other.
    builder.kernel.regions[region_].dimensions.back().stride +=
        kCacheLine / builder.analysis.element_bytes(factor);
    int loops = 0;
    for (const AxisId axis : order) {
      round_down(point[axis], fill.span(axis));
      std::ranges::reverse(fill.digits[axis]);
      loops += builder.open_digits(axis, fill.digits[axis], point[axis]);
    }
    const AxisId row = builder.analysis.row;
    ValueId value = builder.value(factor, point);
    if (!builder.analysis.depends(factor, row)) value = builder.pad(value, dot, point[row]);
    builder.write(region_, value, cell_at(parts_, point));
    builder.close_loops(loops);
    builder.barrier();
  }

  ValueId operator()(const Point& point) const {
    const ValueId value = builder_.read(region_, factor_, cell_at(parts_, point));
    return builder_.padded(value, factor_, dot_, point);
  }

 private:
  StageBuilder& builder_;
  ExpressionId dot_;
  ExpressionId factor_;
  std::vector<Part> parts_;
  uint32_t region_ = kNone;
};

/// Adds the loop with which a filling covers the task's piece of the contracted axis.
Part finish_depth(const StageBuilder& builder, const CpuProductPlan& plan, Layout& fill) {
  const AxisId row = builder.analysis.row;
  const int64_t depth = plan.piece != 0 ? plan.piece : builder.layout.span(row);
  fill.add(row, loop, ceil_quotient(depth, fill.span(row)));
  return {row, {.extent = fill.span(row)}};
}

/// The dimensions are (column in a tile, contracted axis, tile).
Panel pack_columns(StageBuilder& builder, const CpuProductPlan& plan) {
  const Factor& factor = plan.product.columns();
  const AxisId row = builder.analysis.row;
  Layout fill(builder.analysis);
  std::vector<Part> parts;
  Part tiles{plan.lead, {.extent = 1, .stride = builder.layout.span(plan.lead)}};
  std::vector<AxisId> order;
  for (const AxisId axis : {plan.lead, plan.panels}) {
    if (axis == kNone) continue;
    fill.digits[axis] = within_task(builder.layout.digits[axis]);
    parts.push_back({axis, {.extent = fill.span(axis)}});
    order.push_back(axis);
    if (fill.digits[axis].empty() || fill.digits[axis].back().kind != loop) continue;
    tiles = {axis, fill.digits[axis].back()};
    parts.back().digit.extent = tiles.digit.stride;
  }
  // A factor that runs the other way is read in squares, which the emitter transposes.
  if (factor.runs_along_row) fill.add(row, unrolled, builder.analysis.profile.lanes);
  order.insert(factor.runs_along_row ? order.end() : order.begin(), row);
  parts.push_back(finish_depth(builder, plan, fill));
  parts.push_back(tiles);
  return {builder, plan.product.dot, factor.expression, parts, fill, order, builder.point()};
}

/// The dimensions are (contracted axis, row). The lanes fill them as the factor runs.
Panel pack_rows(StageBuilder& builder, const CpuProductPlan& plan, const Point& point) {
  const Analysis& analysis = builder.analysis;
  const Factor& factor = plan.product.rows();
  Layout fill(analysis);
  std::vector order = {plan.rows, analysis.row};
  if (plan.turns_rows) {
    fill.add_simd_lanes(plan.rows);
    fill.add(analysis.row, unrolled, kCacheLine / 4);
    std::ranges::reverse(order);
  } else {
    fill.add_simd_lanes(analysis.row);
    fill.digits[plan.rows] = {builder.layout.digits[plan.rows][0]};
    if (fill.digits[plan.rows][0].kind != unrolled) fill.digits[plan.rows].clear();
  }
  fill.add(plan.rows, loop, plan.packed_rows / fill.span(plan.rows));
  std::vector<Part> parts = {finish_depth(builder, plan, fill),
                             {plan.rows, {.extent = plan.packed_rows}}};
  return {builder, plan.product.dot, factor.expression, std::move(parts), fill, order, point};
}

/// Opens the loops of an axis whose strides lie in [least, end), and returns how many there are.
int open_loops(StageBuilder& builder, AxisId axis, Point& point, int64_t least,
               int64_t end = INT64_MAX) {
  if (axis == kNone) return 0;
  int count = 0;
  for (const Digit& digit : std::views::reverse(builder.layout.digits[axis])) {
    if (digit.kind != loop || digit.stride < least || digit.stride >= end) continue;
    builder.open_loop(axis, digit, point[axis]);
    ++count;
  }
  return count;
}

/// The dimensions of the region in which each piece's totals wait for the second stage.
std::vector<Part> parts_of_totals(const Analysis& analysis, const CpuProductPlan& plan) {
  std::vector<Part> parts;
  for (const AxisId axis : analysis.parallel_order(plan.lead))
    parts.push_back({axis, {.extent = plan.layout.span(axis)}});
  const int64_t pieces = plan.layout.span(analysis.row) / plan.piece;
  parts.push_back({analysis.row, {.extent = pieces, .stride = plan.piece}});
  return parts;
}

void add_pieces(const Analysis& analysis, const CpuProductPlan& plan, uint32_t region,
                Kernel& kernel) {
  const AxisId row = analysis.row;
  const ExpressionId dot = plan.product.dot;
  Layout layout(analysis);
  layout.digits[plan.lead] = plan.layout.digits[plan.lead];
  std::erase_if(layout.digits[plan.lead], [](const Digit& digit) { return digit.kind != lane; });
  layout.add_grid();
  StageBuilder builder(analysis, kernel, layout, plan.lead);

  Point point = builder.point();
  std::vector<ValueId> accumulators;
  const auto open_level = [&](FoldOrder order, int64_t stride, int64_t reach) {
    if (reach <= stride) return;
    Instruction declaration = builder.for_fold(Opcode::accumulator, dot);
    declaration.order = order;
    accumulators.push_back(builder.append(std::move(declaration)));
    builder.open_loop(row, {loop, ceil_quotient(reach, stride), stride}, point[row]);
  };
  open_level(FoldOrder::tree, kDotSegment, analysis.most(row));
  open_level(FoldOrder::chain, plan.piece, std::min(analysis.most(row), kDotSegment));
  ValueId total = builder.read(region, dot, cell_at(parts_of_totals(analysis, plan), point));
  for (const ValueId accumulator : std::views::reverse(accumulators)) {
    builder.append(builder.for_fold(Opcode::accumulate, dot, {accumulator, total, kNone}));
    builder.close_loops();
    total = builder.append(builder.for_fold(Opcode::total, dot, {accumulator, kNone, kNone}));
  }
  store_product(builder, plan.product, builder.point(), total);
  builder.commit();
}

}  // namespace

void generate_cpu_product(const Analysis& analysis, const Product& product, Kernel& kernel) {
  const CpuProductPlan plan(analysis, product);
  kernel.name = "product";
  if (plan.packs_columns || plan.packed_rows != 0) kernel.name += "_packed";
  if (plan.piece != 0) kernel.name += "_split";

  StageBuilder builder(analysis, kernel, plan.layout, plan.lead);
  FactorSource columns = computed(builder, product.dot, plan.product.columns().expression);
  FactorSource rows = computed(builder, product.dot, plan.product.rows().expression);
  if (plan.packs_columns) columns = pack_columns(builder, plan);
  Point point = builder.point();
  const int groups = open_loops(builder, plan.rows, point, plan.packed_rows);
  if (plan.packed_rows != 0) rows = pack_rows(builder, plan, point);
  int tiles = open_loops(builder, plan.panels, point, 0);
  tiles += open_loops(builder, plan.lead, point, 0);
  tiles += open_loops(builder, plan.rows, point, 0, plan.packed_rows);

  if (plan.product.wide == 0) std::swap(rows, columns);
  Digits depth = builder.layout.digits[analysis.row];
  if (plan.piece != 0)
    std::erase_if(depth, [&](const Digit& digit) { return digit.stride >= plan.piece; });
  const ValueId total =
      contract(builder, product.dot, depth, point, in_lanes(builder, rows, columns));
  uint32_t totals = kNone;
  if (plan.piece == 0) {
    store_product(builder, product, point, total);
  } else {
    const std::vector<Part> parts = parts_of_totals(analysis, plan);
    totals = add_region(builder, Space::scratch, product.dot, parts);
    builder.write(totals, total, cell_at(parts, point));
  }
  builder.close_loops(tiles);
  if (plan.packed_rows != 0) builder.barrier();
  builder.close_loops(groups);
  builder.commit();
  if (plan.piece != 0) add_pieces(analysis, plan, totals, kernel);
}

}  // namespace samebits::scheduling
