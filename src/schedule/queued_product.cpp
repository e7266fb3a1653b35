/// Hopper's products: a producer streams both factors through queues, and warpgroups multiply them
/// where they lie. The grid is persistent, so the next tile's factors arrive during the epilogue.
#include <algorithm>
#include <cmath>

#include "algebra/index.h"
#include "graph/orders.h"
#include "schedule/queue.h"
#include "tile/tensor_cores.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

constexpr int64_t kWarpgroupRows = 64;
constexpr int64_t kBandRows = 2048;
/// A cluster's blocks wait for each other, which costs more than sharing saves in a short product.
constexpr int64_t kLongDepth = 4096;

struct Block {
  int group_bits = 0;     ///< Of the warpgroups.
  int register_bits = 0;  ///< Of the fragments of 64 rows that each one holds.
  int column_bits = 0;

  [[nodiscard]] int64_t rows() const { return kWarpgroupRows << (group_bits + register_bits); }
  [[nodiscard]] int64_t columns() const { return int64_t{1} << column_bits; }
};

bool is_fetched(const Analysis& analysis, const Factor& factor) {
  const Expression& load = analysis.nest.expressions[factor.expression];
  return can_fetch(analysis.nest, load, analysis.row) ||
         can_fetch(analysis.nest, load, factor.axis);
}

Block choose_block(const Analysis& analysis, AxisId rows, AxisId columns) {
  constexpr double kEdgeCost = 48;
  const auto tiles = [&](const Block& block) {
    return analysis.volume(analysis.parallel & ~axis_bit(rows) & ~axis_bit(columns)) *
           static_cast<double>(algebra::ceil_quotient(analysis.typical(rows), block.rows()) *
                               algebra::ceil_quotient(analysis.typical(columns), block.columns()));
  };
  const auto time = [&](const Block& block) {
    const auto height = static_cast<double>(block.rows());
    const auto width = static_cast<double>(block.columns());
    return std::ceil(tiles(block) / analysis.profile.units) *
           ((height * width) + (kEdgeCost * (height + width)));
  };
  constexpr std::array<Block, 6> kBlocks{
      {{1, 0, 8}, {1, 1, 7}, {1, 0, 7}, {1, 1, 6}, {0, 0, 7}, {0, 0, 6}}};
  // The tree over segments needs registers of its own.
  const bool has_tree = analysis.most(analysis.row) > kDotSegment;
  const auto blocks = std::span(kBlocks).subspan(has_tree ? 2 : 0);
  if (analysis.knobs.tile != 0) return blocks[(analysis.knobs.tile - 1) % blocks.size()];
  return std::ranges::min(blocks, {}, time);
}

/// Blocks that run together share their factors in the cache if they advance in bands of rows.
void add_band(const Analysis& analysis, AxisId rows, Layout& layout) {
  const int64_t tiles = algebra::ceil_quotient(analysis.typical(rows), layout.span(rows));
  const bool is_known = analysis.nest.axes[rows].extent.is_constant();
  for (int64_t band = kBandRows / layout.span(rows); band > 1; --band) {
    if (is_known ? tiles % band != 0 : 16 * band > tiles) continue;
    if (band < layout.remaining(rows)) {
      layout.add(rows, grid, band);
    }
    return;
  }
}

}  // namespace

bool generate_queued_product(const Analysis& analysis, const Product& product, Kernel& kernel) {
  constexpr double kLeastWork = 1 << 18;
  const Profile& profile = analysis.profile;
  const AxisId depth = analysis.row;
  const auto is_matrix = [&](const Factor& factor) {
    return factor.axis != kNone && analysis.typical(factor.axis) > kWarpgroupRows / 2 &&
           analysis.depends(factor.expression, depth);
  };
  if (!profile.warpgroups || !analysis.has_cores_for(product.dot) ||
      !std::ranges::all_of(product.factors, is_matrix) ||
      analysis.volume(analysis.parallel | axis_bit(depth)) < kLeastWork * profile.units) {
    return false;
  }
  // A tf32 factor that runs the wrong way for a descriptor can be the left one, read by threads.
  const auto needs_threads = [&](const Factor& factor) {
    return analysis.element_bytes(factor.expression) == 4 &&
           !Queue::runs_along_depth(analysis, product.dot, factor.expression, factor.axis);
  };
  const bool swaps = needs_threads(product.columns());
  const Factor& rows = swaps ? product.columns() : product.rows();
  const Factor& columns = swaps ? product.rows() : product.columns();
  const bool in_registers = needs_threads(rows);
  const Block block = choose_block(analysis, rows.axis, columns.axis);
  const int64_t step = kSwizzleBytes / analysis.element_bytes(rows.expression);

  Layout layout(analysis);
  lay_out_fragment_rows(layout, rows.axis, true, in_registers);
  layout.add_digits(rows.axis, std::vector<Variable>(block.register_bits));
  layout.add_digits(rows.axis, std::vector(block.group_bits, Variable{warp, 2, 2}));
  lay_out_fragment_columns(layout, columns.axis, block.column_bits);
  const bool in_cluster = analysis.typical(depth) >= kLongDepth &&
                          analysis.range(rows.axis).divisor % (2 * block.rows()) == 0 &&
                          layout.parallel_tiles() > profile.units && is_fetched(analysis, columns);
  if (in_cluster) layout.add_bits(rows.axis, cluster, 1);
  add_band(analysis, rows.axis, layout);
  lay_out_chain(layout, analysis.nest, product.dot, {.registers = step, .on_cores = true});
  lay_out_chain_loops(layout, depth);
  layout.add_grid();
  kernel.name = "product_queued";

  StageBuilder builder(analysis, kernel, layout, columns.axis);
  builder.stage.persistent = true;
  builder.stage.resident_blocks = 1;
  const auto slots = static_cast<int>(
      std::min<int64_t>(profile.shared_bytes / (kSwizzleBytes * (block.rows() + block.columns())),
                        analysis.knobs.stages != 0 ? analysis.knobs.stages : kMaxQueueDepth));
  Queue left(builder, product.dot, rows.expression,
             {{rows.axis, block.rows()}, step, slots, !in_registers});
  Queue right(builder, product.dot, columns.expression,
              {{columns.axis, block.columns()}, step, slots, true, in_cluster});
  const Digits& digits = builder.layout.digits[depth];
  const Accumulation multiply = on_tensor_cores(builder, digits, left.side(), right.side());
  const ValueId total = contract(builder, product.dot, digits, builder.point(),
                                 [&](Instruction accumulate, const Point& point) {
                                   left.pass(point);
                                   right.pass(point);
                                   multiply(std::move(accumulate), point);
                                   left.release();
                                   right.release();
                                 });
  widen_stores(builder, columns.axis);
  store_product(builder, product, builder.point(), total);
  builder.commit();
  return true;
}

}  // namespace samebits::scheduling
