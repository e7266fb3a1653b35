/// Products whose register tiles read their factors where they lie, or from a panel that a CPU task
/// packs once for many rows. With few outputs, the chains of Dot's order run side by side and a
/// second stage adds them.
#include <algorithm>
#include <optional>
#include <utility>

#include "algebra/index.h"
#include "graph/orders.h"
#include "schedule/fold.h"
#include "schedule/product.h"

namespace samebits::scheduling {
namespace {

using algebra::ceil_quotient;
using enum VariableKind;

struct DirectPlan {
  Layout layout;
  AxisId lead = kNone;
  bool packs = false;
  bool packs_rows = false;
  bool splits = false;
};

bool is_replayed(const Analysis& analysis, const Product& product) {
  return analysis.nest.expressions[product.dot].tier != Tier::exact;
}

/// Whether an element takes index arithmetic of its own, as that of a convolution's window does.
bool is_scattered(const Analysis& analysis, ExpressionId id) {
  const Expression& expression = analysis.nest.expressions[id];
  const auto is_quotient = [&](const FormulaTerm& term) {
    return term.kind == AtomKind::quotient &&
           (axes_of(analysis.nest, {.terms = {term}}) & axis_bit(analysis.row)) != 0;
  };
  if (!analysis.depends(id, analysis.row)) return false;
  return !expression.guard.empty() || std::ranges::any_of(expression.formula.terms, is_quotient) ||
         std::ranges::any_of(expression.operands, [&](ExpressionId operand) {
           return operand != kNone && is_scattered(analysis, operand);
         });
}

/// The unrolled steps along the contracted axis, so that they need no mask if that is possible.
int64_t whole_steps(const Analysis& analysis, int64_t wanted) {
  while (analysis.range(analysis.row).divisor % wanted != 0) wanted /= 2;
  return wanted;
}

/// Gives the chains to idle lanes and to the grid. Whole segments make the second stage simple.
void split_chains(const Analysis& analysis, DirectPlan& plan) {
  Layout& layout = plan.layout;
  if (analysis.is_gpu()) {
    layout.add_bits(analysis.row, lane, layout.free_lanes());
  } else {
    layout.add_simd_lanes(analysis.row);
  }
  layout.add(analysis.row, grid, int64_t{1} << layout.remaining_bits(analysis.row));
  plan.splits = true;
}

void lay_out_gpu(const Analysis& analysis, const Product& product, DirectPlan& plan) {
  Layout& layout = plan.layout;
  const std::vector<AxisId> order = analysis.parallel_order(plan.lead);
  layout.spread_bits(order, lane, layout.free_lanes());
  const AxisId rows = product.rows().axis;
  const bool many_rows = rows != kNone && layout.remaining(rows) > 1;
  const bool replays = is_replayed(analysis, product);
  const bool is_cuda = analysis.profile.target == Target::cuda;
  const int items = bits_for(analysis.affordable_items(32));
  int row_bits = many_rows ? 2 : 0;
  if (!is_cuda) {
    // Each row has its own copy of the replay, or of the epilogue.
    int64_t size = 0;
    for (ExpressionId id = product.dot; id < analysis.nest.expressions.size(); ++id)
      size += analysis.code_size(id);
    row_bits = replays || size > analysis.profile.unrolling ? 0 : std::min(row_bits, items);
  }
  layout.spread_bits(order, warp, analysis.warp_bits_for(5));
  if (many_rows) layout.add_bits(rows, unrolled, row_bits);
  const double units = analysis.profile.units;
  if (layout.parallel_tiles() >= 8 * units)
    layout.spread_bits(order, warp, analysis.warp_bits_for(7) - layout.used_bits(warp));
  lay_out_chain(
      layout, analysis.nest, product.dot,
      {replays ? 1 : int64_t{1} << std::min(items - (is_cuda ? 0 : row_bits), many_rows ? 3 : 5)});
  // Without asynchronous copies, only more threads keep more loads under way.
  const bool starves = layout.parallel_tiles() < (is_cuda || many_rows ? 4 : 32) * units &&
                       analysis.range(analysis.row).least > 2 * kDotChain;
  if (!replays && (starves || layout.remaining_bits(analysis.row) > analysis.loop_bits() - 3)) {
    split_chains(analysis, plan);
  }
}

void lay_out_cpu(const Analysis& analysis, const Product& product, DirectPlan& plan) {
  const bool replays = is_replayed(analysis, product);
  const int64_t usual_rows = replays ? 4 : 6;
  const int64_t most_rows = analysis.knobs.tile != 0 ? analysis.knobs.tile : usual_rows;
  constexpr int64_t kPanelBytes = 256;
  const Profile& profile = analysis.profile;
  const AxisId row = analysis.row;
  Layout& layout = plan.layout;
  if (!replays && analysis.volume(analysis.parallel) < 4 &&
      analysis.range(row).least > profile.lanes * kDotChain) {
    lay_out_chain(layout, analysis.nest, product.dot, {profile.lanes});
    split_chains(analysis, plan);
    return;
  }
  const AxisId rows = product.rows().axis == plan.lead ? kNone : product.rows().axis;
  const int64_t height = rows == kNone ? 1 : analysis.most(rows);
  const bool turns = product.columns().runs_along_row || product.columns().axis == kNone;
  plan.packs = height > (turns ? most_rows : 2 * most_rows) && product.columns().axis != kNone &&
               analysis.most(row) <= kDotSegment;

  // Accumulators take three quarters of the registers.
  const auto size = static_cast<int64_t>(size_of(analysis.nest.expressions[product.dot].dtype));
  const int64_t tile_rows = ceil_quotient(height, ceil_quotient(height, most_rows));
  int64_t vectors = int64_t{profile.vector_registers} * 3 / size / tile_rows;
  if (replays) vectors = 2;
  if (turns && !plan.packs) vectors = 1;
  layout.add_simd_lanes(plan.lead);
  layout.add_bits(plan.lead, unrolled, bits_for(std::min<int64_t>(vectors, 8) + 1) - 1);
  if (rows != kNone) layout.add(rows, unrolled, tile_rows);
  if (plan.packs) {
    // Packed rows serve all of a task's columns, so it takes as many as the cache holds.
    plan.packs_rows = is_scattered(analysis, product.rows().expression);
    const int64_t bytes = (plan.packs_rows && analysis.most(row) <= 1280 ? 2 : 1) * kPanelBytes;
    const int64_t panels = bytes / size / layout.span(plan.lead);
    layout.add(plan.lead, loop, std::min(panels, layout.remaining(plan.lead)));
    // A task takes as many rows as leaves each thread several tasks.
    const double others = layout.parallel_tiles() /
                          static_cast<double>(ceil_quotient(analysis.typical(rows), tile_rows));
    const auto pieces = static_cast<int64_t>(profile.units == 1 ? 0 : 4.0 * profile.units / others);
    const int64_t tiles = layout.remaining(rows);
    layout.add(
        rows, loop,
        std::max(ceil_quotient(tiles, std::max<int64_t>(pieces, 1)), std::min<int64_t>(tiles, 8)));
  }
  lay_out_chain(layout, analysis.nest, product.dot,
                {turns && !plan.packs ? profile.lanes : whole_steps(analysis, 4)});
}

/// The wide factor's part for one task, with dimensions (column in a tile, contracted axis, tile).
class Panel {
 public:
  Panel(StageBuilder& builder, const Product& product, AxisId columns)
      : builder_(builder), factor_(product.columns()), columns_(columns) {
    const Analysis& analysis = builder.analysis;
    const AxisId row = analysis.row;
    for (const Digit& digit : builder.layout.digits[columns]) {
      if (digit.kind == loop) tiles_ = digit.extent;
      if (digit.kind == lane || digit.kind == unrolled) width_ *= digit.extent;
    }
    // A factor that runs the other way is read in squares, which the emitter transposes.
    const int64_t square = factor_.runs_along_row ? analysis.profile.lanes : 1;
    const int64_t steps = ceil_quotient(builder.layout.span(row), square);
    region_ =
        builder.add_region(Space::shared, analysis.nest.expressions[factor_.expression].dtype,
                           {{.extent = width_}, {.extent = steps * square}, {.extent = tiles_}});
    Point point = builder.point();
    point[row] = {};
    for (int64_t stride = 1; stride < square; stride *= 2) {
      Digit digit;
      builder.declare(digit);
      add_term(point[row], digit.variable, stride);
    }
    builder.open_loop(row, {loop, steps, square}, point[row]);
    const int loops = 1 + builder.open_loops(columns, point);
    ValueId value = builder.value(factor_.expression, point);
    if (!analysis.depends(factor_.expression, row))
      value = builder.pad(value, product.dot, point[row]);
    builder.write(region_, value, cell_at(point));
    builder.close_loops(loops);
    builder.barrier();
  }

  ValueId read(const Point& point) {
    return builder_.read(region_, factor_.expression, cell_at(point));
  }

 private:
  [[nodiscard]] std::vector<Affine> cell_at(const Point& point) const {
    std::vector<Affine> cell{{}, point[builder_.analysis.row], {}};
    for (const auto [variable, coefficient] : point[columns_].terms) {
      if (coefficient < width_) {
        add_term(cell[0], variable, coefficient);
      } else if (coefficient < width_ * tiles_) {
        add_term(cell[2], variable, 1);
      }
    }
    return cell;
  }

  StageBuilder& builder_;
  const Factor& factor_;
  AxisId columns_;
  int64_t width_ = 1;
  int64_t tiles_ = 1;
  uint32_t region_ = kNone;
};

/// The other factor's part for one register tile, with dimensions (contracted axis, row). It is
/// filled with the lanes along the contracted axis.
class RowPanel {
 public:
  RowPanel(StageBuilder& builder, const Factor& factor, AxisId columns, Point point)
      : builder_(builder), factor_(factor) {
    const AxisId row = builder.analysis.row;
    const int64_t lanes = builder.analysis.profile.lanes;
    const int64_t steps = ceil_quotient(builder.layout.span(row), lanes);
    for (const Digit& digit : builder.layout.digits[factor.axis]) {
      if (digit.kind == unrolled) rows_ = {digit};
    }
    Digits dimensions = {{.extent = steps * lanes}};
    dimensions.insert(dimensions.end(), rows_.begin(), rows_.end());
    region_ = builder.add_region(
        Space::shared, builder.analysis.nest.expressions[factor.expression].dtype, dimensions);
    point[row] = part_within(std::exchange(point[columns], {}), {.extent = lanes});
    builder.open_loop(row, {loop, steps, lanes}, point[row]);
    builder.write(region_, builder.value(factor.expression, point), cell_at(point));
    builder.close_loops();
    builder.barrier();
  }

  ValueId read(const Point& point) {
    return builder_.read(region_, factor_.expression, cell_at(point));
  }

 private:
  [[nodiscard]] std::vector<Affine> cell_at(const Point& point) const {
    std::vector<Affine> cell = cell_of(rows_);
    cell.insert(cell.begin(), point[builder_.analysis.row]);
    return cell;
  }

  StageBuilder& builder_;
  const Factor& factor_;
  Digits rows_;
  uint32_t region_ = kNone;
};

/// The second stage of a split product: `region` holds each chain's total, by output and then
/// chain.
void add_chains(const Analysis& analysis, const Product& product, const DirectPlan& plan,
                uint32_t region, Kernel& kernel) {
  const AxisId row = analysis.row;
  const int64_t chains = plan.layout.span(row) / kDotChain;
  Layout layout = plan.layout;
  layout.digits[row].clear();
  StageBuilder builder(analysis, kernel, layout, plan.lead);
  Point point = builder.point();

  Digit chain{unrolled, std::min(chains, kDotSegment / kDotChain), kDotChain};
  builder.declare(chain);
  point[row] = coordinate_of({chain});
  const int64_t segments = chains / chain.extent;
  ValueId accumulator = kNone;
  if (segments > 1) {
    Instruction declaration = builder.for_fold(Opcode::accumulator, product.dot);
    declaration.order = FoldOrder::tree;
    accumulator = builder.append(std::move(declaration));
    builder.open_loop(row, {loop, segments, kDotSegment}, point[row]);
  }
  std::vector<Affine> cell = cell_of(parallel_digits(builder, product.dot, Space::scratch));
  cell.push_back(point[row]);
  for (AffineTerm& term : cell.back().terms) term.coefficient /= kDotChain;
  ValueId total = builder.pad(builder.read(region, product.dot, cell), product.dot, point[row]);
  total = builder.reduce(total, product.dot, chain.variable, FoldOrder::chain);
  if (segments > 1) {
    builder.append(builder.for_fold(Opcode::accumulate, product.dot, {accumulator, total, kNone}));
    builder.close_loops();
    total =
        builder.append(builder.for_fold(Opcode::total, product.dot, {accumulator, kNone, kNone}));
  }
  store_product(builder, product, point, total);
  builder.commit();
}

uint32_t park_chains(StageBuilder& builder, const Product& product, ValueId total) {
  Digits digits = parallel_digits(builder, product.dot, Space::scratch);
  std::vector<Affine> cell = cell_of(digits);
  cell.emplace_back();
  for (const Digit& digit : builder.layout.digits[builder.analysis.row]) {
    if (digit.stride >= kDotChain) add_term(cell.back(), digit.variable, digit.stride / kDotChain);
  }
  digits.push_back({.extent = builder.layout.span(builder.analysis.row) / kDotChain});
  const DType dtype = builder.analysis.nest.expressions[product.dot].dtype;
  const uint32_t region = builder.add_region(Space::scratch, dtype, digits);
  builder.write(region, total, std::move(cell));
  return region;
}

}  // namespace

void generate_direct_product(const Analysis& analysis, const Product& product, bool plain,
                             Kernel& kernel) {
  const AxisId columns = product.columns().axis;
  DirectPlan plan{Layout(analysis),
                  columns != kNone ? columns : analysis.lead_axis(analysis.parallel)};
  if (plain) {
    plan.layout.add_simd_lanes(plan.lead);
    lay_out_chain(plan.layout, analysis.nest, product.dot, {});
  } else if (analysis.is_gpu()) {
    lay_out_gpu(analysis, product, plan);
  } else {
    lay_out_cpu(analysis, product, plan);
  }
  lay_out_chain_loops(plan.layout, analysis.row);
  plan.layout.add_grid();
  kernel.name = "product";
  if (plan.packs) kernel.name += "_packed";
  if (plan.splits) kernel.name += "_split";

  StageBuilder builder(analysis, kernel, plan.layout, plan.lead);
  std::optional<Panel> panel;
  std::optional<RowPanel> row_panel;
  Point point = builder.point();
  int row_loops = 0;
  int column_loops = 0;
  if (plan.packs) {
    panel.emplace(builder, product, plan.lead);
    row_loops = builder.open_loops(product.rows().axis, point);
    if (plan.packs_rows) row_panel.emplace(builder, product.rows(), plan.lead, point);
    column_loops = builder.open_loops(plan.lead, point);
  }
  const auto source = [&](size_t side) -> FactorSource {
    const ExpressionId factor = product.factors.at(side).expression;
    const bool is_wide = side == product.wide;
    if (is_wide ? !panel : !row_panel) return computed(builder, product.dot, factor);
    return [&, factor, is_wide](const Point& inner) {
      return builder.padded(is_wide ? panel->read(inner) : row_panel->read(inner), factor,
                            product.dot, inner);
    };
  };
  const ValueId total = contract(builder, product.dot, builder.layout.digits[analysis.row], point,
                                 in_lanes(builder, source(0), source(1)));
  if (plan.splits) {
    const uint32_t region = park_chains(builder, product, total);
    builder.commit();
    add_chains(analysis, product, plan, region, kernel);
    return;
  }
  store_product(builder, product, point, total);
  builder.close_loops(column_loops);
  if (row_panel) builder.barrier();
  builder.close_loops(row_loops);
  builder.commit();
}

}  // namespace samebits::scheduling
