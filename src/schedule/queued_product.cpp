/// Hopper's products: a producer streams both factors through queues, and warpgroups multiply them
/// where they lie, or lanes in `exact`. The grid is persistent, so the next tile's factors arrive
/// during the epilogue.
#include <algorithm>
#include <cmath>
#include <optional>

#include "algebra/index.h"
#include "graph/orders.h"
#include "schedule/queue.h"
#include "tile/copy_engine.h"
#include "tile/tensor_cores.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

constexpr int64_t kWarpgroupRows = 64;
constexpr int64_t kLaneStep = kSwizzleBytes / sizeof(float);
constexpr int64_t kBandRows = 2048;
/// A cluster's blocks wait for each other, which costs more than sharing saves in a short product.
constexpr int64_t kLongDepth = 4096;
/// Up to here a product waits for memory, and not for the tensor cores.
constexpr int64_t kShortDepth = 512;

struct Block {
  int group_bits = 0;     ///< Of the warpgroups.
  int register_bits = 0;  ///< Of the fragments of 64 rows that each one holds.
  int column_bits = 0;

  [[nodiscard]] int64_t rows() const { return kWarpgroupRows << (group_bits + register_bits); }
  [[nodiscard]] int64_t columns() const { return int64_t{1} << column_bits; }
};

bool is_fetched(const Analysis& analysis, const Factor& factor) {
  const Expression& load = analysis.nest.expressions[factor.expression];
  return fetched_array(analysis.nest, load, analysis.row, factor.axis) ||
         fetched_array(analysis.nest, load, factor.axis, analysis.row);
}

/// A block's tile, and whether the segments of the contracted axis run side by side.
struct Tiling {
  Block block;
  bool splits = false;
  double time = 0;  ///< In products of one multiprocessor.
  double tiles = 0;
  bool in_cluster = false;  ///< Two blocks share the columns' factor.
};

/// Costs are in products: moving a row of a factor takes `edge` for each step, and finishing an
/// element of the result takes `finish`.
Tiling tile_by(const Analysis& analysis, AxisId rows, AxisId columns, Block block, double edge,
               double finish) {
  constexpr double kSplitCost = 1.125;
  constexpr double kRowCost = 32;  // Of starting to store one, in elements.
  const auto depth = static_cast<double>(analysis.typical(analysis.row));
  const double tiles =
      analysis.volume(analysis.parallel & ~axis_bit(rows) & ~axis_bit(columns)) *
      static_cast<double>(algebra::ceil_quotient(analysis.typical(rows), block.rows()) *
                          algebra::ceil_quotient(analysis.typical(columns), block.columns()));
  const auto area = static_cast<double>(block.rows() * block.columns());
  const double step = area + (edge * static_cast<double>(block.rows() + block.columns()));
  const double end = finish * (area + (kRowCost * static_cast<double>(block.rows())));
  // One warpgroup finishes its tile while another multiplies the next.
  const double tile = block.group_bits == 0 ? std::max(depth * step, end) : (depth * step) + end;
  const double whole = std::ceil(tiles / analysis.profile.units) * tile;
  const double split = std::ceil(tiles * depth / kDotSegment / analysis.profile.units) *
                       kDotSegment * step * kSplitCost;
  const bool splits = depth > kDotSegment && split < whole;
  return {block, splits, splits ? split : whole, tiles};
}

Tiling tile_for_cores(const Analysis& analysis, const Factor& rows, const Factor& columns) {
  constexpr double kEdgeCost = 96;
  constexpr double kFinishCost = 256;
  constexpr std::array<Block, 7> kBlocks{
      {{1, 0, 8}, {1, 1, 7}, {1, 0, 7}, {1, 1, 6}, {0, 0, 7}, {0, 0, 6}, {0, 1, 6}}};
  // Outside a cluster, so large a tile for one warpgroup would ask too much of the cache.
  constexpr Block kLargeAlone{0, 1, 7};
  constexpr double kLargeAloneCost = 1.03;
  const AxisId depth = analysis.row;
  const auto tiling_by = [&](Block block, int64_t least_shared_depth) {
    Tiling tiling = tile_by(analysis, rows.axis, columns.axis, block, kEdgeCost, kFinishCost);
    tiling.in_cluster = analysis.typical(depth) >= least_shared_depth &&
                        analysis.range(rows.axis).divisor % (2 * block.rows()) == 0 &&
                        tiling.tiles > analysis.profile.units && is_fetched(analysis, columns);
    return tiling;
  };
  std::vector<Tiling> tilings;
  tilings.reserve(kBlocks.size() + 1);
  for (const Block block : kBlocks) tilings.push_back(tiling_by(block, kLongDepth));
  Tiling alone = tiling_by(kLargeAlone, kShortDepth + 1);
  alone.time *= kLargeAloneCost;
  if (alone.in_cluster && !alone.splits && is_fetched(analysis, rows) &&
      analysis.element_bytes(rows.expression) == 2) {
    tilings.push_back(alone);
  }
  if (analysis.knobs.tile != 0) return tilings.at((analysis.knobs.tile - 1) % tilings.size());
  return std::ranges::min(tilings, {}, &Tiling::time);
}

/// Blocks that run together share their factors in the cache if they advance in bands of rows.
void add_band(const Analysis& analysis, AxisId rows, Layout& layout) {
  const int64_t tiles = algebra::ceil_quotient(analysis.typical(rows), layout.span(rows));
  const bool is_known = analysis.nest.axes[rows].extent.is_constant();
  for (int64_t band = kBandRows / layout.span(rows); band > 1; --band) {
    if (is_known ? tiles % band != 0 : 16 * band > tiles) continue;
    layout.add(rows, grid, band);
    // Only the highest digit has a limit, and it goes outermost.
    if (layout.remaining(rows) == 1) layout.digits[rows].push_back({grid, 1, layout.span(rows)});
    return;
  }
}

/// Adds the rest of the contracted axis, and the grid.
void complete(const Analysis& analysis, AxisId rows, bool splits, Layout& layout) {
  add_band(analysis, rows, layout);
  if (splits) {
    layout.add(analysis.row, loop, kDotSegment / layout.span(analysis.row));
    layout.add(analysis.row, grid, layout.remaining(analysis.row));
  } else {
    lay_out_chain_loops(layout, analysis.row);
  }
  layout.add_grid();
}

/// Writes each segment's total to scratch, and adds a stage that finishes the product from there.
void store_by_segments(StageBuilder& builder, const Product& product, AxisId rows, AxisId columns,
                       ValueId total) {
  const Analysis& analysis = builder.analysis;
  const AxisId depth = analysis.row;
  const Digit segments = builder.layout.digits[depth].back();
  const std::vector<AxisId> axes = analysis.parallel_order(columns);
  Digits dimensions;
  for (const AxisId axis : axes) dimensions.push_back({.extent = builder.layout.span(axis)});
  dimensions.push_back(segments);
  const auto cell_at = [&](const Point& point) {
    std::vector<Affine> cell;
    cell.reserve(dimensions.size());
    for (const AxisId axis : axes) cell.push_back(point[axis]);
    cell.push_back(part_within(point[depth], segments));
    return cell;
  };
  const uint32_t region = builder.add_region(Space::scratch, DType::float32, dimensions);
  builder.write(region, total, cell_at(builder.point()));
  builder.commit();

  Layout layout(analysis);
  layout.add_bits(columns, unrolled, 1);
  layout.add_bits(rows, lane, layout.add_bits(columns, lane, 5));
  layout.add_bits(rows, warp, 2);
  layout.add_grid();
  StageBuilder adder(analysis, builder.kernel, layout, columns);
  Point point = adder.point();
  Instruction declaration = adder.for_fold(Opcode::accumulator, product.dot);
  declaration.order = FoldOrder::tree;
  const ValueId tree = adder.append(std::move(declaration));
  adder.open_loop(depth, {loop, segments.extent, kDotSegment}, point[depth]);
  const ValueId part = adder.read(region, product.dot, cell_at(point));
  adder.append(adder.for_fold(Opcode::accumulate, product.dot, {tree, part, kNone}));
  adder.close_loops();
  store_product(adder, product, adder.point(),
                adder.append(adder.for_fold(Opcode::total, product.dot, {tree, kNone, kNone})));
  adder.commit();
}

/// Both factors' queues, on a persistent grid.
class Streams {
 public:
  Streams(StageBuilder& builder, ExpressionId dot, const Factor& rows, const Factor& columns,
          std::array<bool, 2> as_matrix, bool in_cluster)
      : left(builder, dot, rows.expression, shape(builder, rows, columns, as_matrix[0], false)),
        right(builder, dot, columns.expression,
              shape(builder, columns, rows, as_matrix[1], in_cluster)),
        builder_(builder),
        dot_(dot) {
    builder.stage.persistent = true;
    builder.stage.resident_blocks = 1;
  }

  /// Each step of the contracted axis takes a slot of both.
  ValueId contract(const Accumulation& step) {
    return scheduling::contract(builder_, dot_, builder_.layout.digits[builder_.analysis.row],
                                builder_.point(), [&](Instruction accumulate, const Point& point) {
                                  left.pass(point);
                                  right.pass(point);
                                  step(std::move(accumulate), point);
                                  left.release();
                                  right.release();
                                });
  }

  Queue left;
  Queue right;

 private:
  static QueueShape shape(const StageBuilder& builder, const Factor& own, const Factor& other,
                          bool as_matrix, bool in_cluster) {
    const auto tile = [&](AxisId axis) {
      int64_t span = 1;
      for (const Digit& digit : builder.layout.digits[axis])
        span *= digit.kind == grid || digit.kind == cluster ? 1 : digit.extent;
      return span;
    };
    const Analysis& analysis = builder.analysis;
    const int64_t slots = std::min<int64_t>(
        analysis.profile.shared_bytes / (kSwizzleBytes * (tile(own.axis) + tile(other.axis))),
        analysis.knobs.stages != 0 ? analysis.knobs.stages : kMaxQueueDepth);
    return {{own.axis, tile(own.axis)},
            kSwizzleBytes / analysis.element_bytes(own.expression),
            static_cast<int>(slots),
            as_matrix,
            in_cluster};
  }

  StageBuilder& builder_;
  ExpressionId dot_;
};

void generate_on_cores(const Analysis& analysis, const Product& product, Kernel& kernel) {
  const AxisId depth = analysis.row;
  // A tf32 factor that runs the wrong way for a descriptor can be the left one, read by threads.
  const auto needs_threads = [&](const Factor& factor) {
    return analysis.element_bytes(factor.expression) == 4 &&
           !Queue::runs_along_depth(analysis, product.dot, factor.expression, factor.axis);
  };
  const bool swaps = needs_threads(product.columns());
  const Factor& rows = swaps ? product.columns() : product.rows();
  const Factor& columns = swaps ? product.rows() : product.columns();
  const bool in_registers = needs_threads(rows);
  const auto [block, splits, time, tiles, in_cluster] = tile_for_cores(analysis, rows, columns);
  const int64_t step = kSwizzleBytes / analysis.element_bytes(rows.expression);

  Layout layout(analysis);
  lay_out_fragment_rows(layout, rows.axis, true, in_registers);
  layout.add_digits(rows.axis, std::vector<Variable>(block.register_bits));
  layout.add_digits(rows.axis, std::vector(block.group_bits, Variable{warp, 2, 2}));
  lay_out_fragment_columns(layout, columns.axis, block.column_bits);
  if (in_cluster) layout.add_bits(rows.axis, cluster, 1);
  lay_out_chain(layout, analysis.nest, product.dot, {.registers = step, .on_cores = true});
  complete(analysis, rows.axis, splits, layout);

  StageBuilder builder(analysis, kernel, layout, columns.axis);
  Streams streams(builder, product.dot, rows, columns, {!in_registers, true}, in_cluster);
  FragmentEpilogue epilogue(builder, product, columns.axis);
  if (analysis.most(depth) <= kShortDepth) {
    // A producer that does more than fetch keeps more registers for itself.
    constexpr int64_t kFreeRegisters = 208;
    constexpr int64_t kFewerRegisters = 144;
    const int64_t totals = block.columns() << block.register_bits >> 1;
    const bool fetches = is_fetched(analysis, rows) && is_fetched(analysis, columns);
    epilogue.load_early((fetches ? kFreeRegisters : kFewerRegisters) - totals);
  }
  const ValueId total = streams.contract(on_tensor_cores(
      builder, builder.layout.digits[depth], streams.left.side(), streams.right.side()));
  if (splits) {
    store_by_segments(builder, product, rows.axis, columns.axis, total);
    return;
  }
  epilogue.store(total);
  builder.commit();
}

/// Each thread has 8 by 8 elements of a tile of 128 by 128.
void generate_in_lanes(const Analysis& analysis, const Product& product, bool splits,
                       Kernel& kernel) {
  const Factor& rows = product.rows();
  const Factor& columns = product.columns();
  Layout layout(analysis);
  const auto lay_out_side = [&](const Factor& factor, const std::vector<int>& lanes,
                                const std::vector<int>& warps) {
    const int vector =
        Queue::runs_along_depth(analysis, product.dot, factor.expression, factor.axis) ? 0 : 2;
    std::vector<Variable> bits(vector);
    for (const int bit : lanes) bits.push_back({lane, 2, bit});
    for (const int bit : warps) bits.push_back({warp, 2, bit});
    // Rows that are eight apart have the same swizzle, and so share their addresses.
    bits.resize(lanes.size() + warps.size() + 3);
    layout.add_digits(factor.axis, bits);
  };
  // Shared memory serves two lanes at once if they want the same cells and differ in bit 0 or 1.
  lay_out_side(columns, {0, 2, 3}, {0});
  lay_out_side(rows, {1, 4}, {1, 2});
  lay_out_chain(layout, analysis.nest, product.dot, {.registers = kLaneStep});
  complete(analysis, rows.axis, splits, layout);

  StageBuilder builder(analysis, kernel, layout, columns.axis);
  Streams streams(builder, product.dot, rows, columns, {false, false}, false);
  const ValueId total =
      streams.contract(in_lanes(builder, streams.left.side().source, streams.right.side().source));
  if (splits) {
    store_by_segments(builder, product, rows.axis, columns.axis, total);
    return;
  }
  store_product(builder, product, builder.point(), total);
  builder.commit();
}

/// Its one tile must keep the multiprocessors busy, or else the smaller ones of rings do better.
std::optional<Tiling> tile_for_lanes(const Analysis& analysis, const Product& product) {
  constexpr double kLeastUse = 0.75;
  const auto is_plain = [&](const Factor& factor) {
    return analysis.nest.expressions[factor.expression].dtype == DType::float32 &&
           is_fetched(analysis, factor);
  };
  const Tiling tiling =
      tile_by(analysis, product.rows().axis, product.columns().axis, {1, 0, 7}, 0, 0);
  const double work = analysis.volume(analysis.parallel | axis_bit(analysis.row));
  const bool suits =
      analysis.nest.expressions[product.dot].tier == Tier::exact &&
      std::ranges::all_of(product.factors, is_plain) &&
      analysis.typical(analysis.row) >= kLaneStep &&
      (tiling.splits ? 2 : 1) * work >= kLeastUse * tiling.time * analysis.profile.units;
  return suits ? std::optional(tiling) : std::nullopt;
}

}  // namespace

bool generate_queued_product(const Analysis& analysis, const Product& product, Kernel& kernel) {
  constexpr double kLeastWork = 1 << 18;
  const auto is_matrix = [&](const Factor& factor) {
    return factor.axis != kNone && analysis.typical(factor.axis) > kWarpgroupRows / 2 &&
           analysis.depends(factor.expression, analysis.row);
  };
  if (!analysis.profile.warpgroups || !std::ranges::all_of(product.factors, is_matrix) ||
      analysis.volume(analysis.parallel | axis_bit(analysis.row)) <
          kLeastWork * analysis.profile.units) {
    return false;
  }
  if (analysis.has_cores_for(product.dot)) {
    generate_on_cores(analysis, product, kernel);
  } else if (const std::optional<Tiling> tiling = tile_for_lanes(analysis, product)) {
    generate_in_lanes(analysis, product, tiling->splits, kernel);
  } else {
    return false;
  }
  kernel.name = kernel.stages.size() > 1 ? "product_queued_split" : "product_queued";
  return true;
}

}  // namespace samebits::scheduling
