/// A block reads long runs of a few rows, as they lie in memory, into a region. Each thread
/// then runs one chain of Dot's order, so even a few rows keep a GPU busy.
#include <algorithm>

#include "graph/orders.h"
#include "schedule/filling.h"
#include "schedule/fold.h"
#include "schedule/generators.h"
#include "schedule/product.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

/// Loads `length` elements of each of a factor's rows into a region, which it is read from after
/// the next barrier.
void stage_factor(StageBuilder& builder, ExpressionId dot, const Factor& factor, Point point,
                  int64_t length) {
  constexpr int64_t kVectorBytes = 16;
  const Analysis& analysis = builder.analysis;
  const AxisId row = analysis.row;
  const int64_t height = factor.axis == kNone ? 1 : builder.layout.in_block(factor.axis);
  // Chains that start one vector apart, modulo the banks, can be read without conflicts.
  const int64_t pitch = kDotChain + (kVectorBytes / analysis.element_bytes(factor.source));
  const int64_t chains = length / kDotChain;
  const uint32_t region = builder.kernel.regions.size();
  builder.kernel.regions.push_back(
      {.dtype = analysis.nest.expressions[factor.source].dtype,
       .dimensions = {{kDotChain, 1}, {chains, pitch}, {height, chains * pitch}}});
  const auto cell_at = [=](const Point& at) -> std::vector<Affine> {
    return {part_within(at[row], {.extent = kDotChain}),
            part_within(at[row], {.extent = chains, .stride = kDotChain}),
            factor.axis == kNone ? Affine{} : part_within(at[factor.axis], {.extent = height})};
  };
  const Filling filling(builder, dot, factor.source, {row, length}, {factor.axis, height},
                        builder.layout.used_bits(warp));
  point = filling.within_tile_of(std::move(point));
  builder.write(region,
                builder.padded(builder.value(factor.source, point), factor.source, dot, point),
                cell_at(point));
  builder.recipes[factor.source] = [&builder, &factor, region, cell_at](const Point& at) {
    return builder.read(region, factor.source, cell_at(at));
  };
}

/// The totals of the chains in the tile that starts at `point`, along the register digit `chains`.
/// `digits` are those within the tile.
ValueId chain_totals(StageBuilder& builder, const Product& product, const Digits& digits,
                     const Point& point, const Digit& chains) {
  const AxisId row = builder.analysis.row;
  for (const Factor& factor : product.factors)
    stage_factor(builder, product.dot, factor, point, chains.extent * kDotChain);
  builder.barrier();

  Point start = point;
  const Affine own = coordinate_of(digits);
  for (const AffineTerm& term : own.terms) add_term(start[row], term.variable, term.coefficient);
  const auto source = [&](size_t side) -> FactorSource {
    return [&, side](const Point& at) {
      return builder.value(product.factors.at(side).expression, at);
    };
  };
  const ValueId chain =
      contract(builder, product.dot, digits, start, in_lanes(builder, source(0), source(1)));

  Digits dimensions = parallel_digits(builder, product.dot, Space::shared);
  dimensions.insert(dimensions.begin(), chains);
  const uint32_t totals = builder.add_region(
      Space::shared, builder.analysis.nest.expressions[product.dot].dtype, dimensions);
  std::vector<Affine> cell = cell_of(dimensions);
  cell[0] = part_within(start[row], chains);
  builder.write(totals, chain, cell);
  builder.barrier();
  return builder.read(totals, product.dot, cell_of(dimensions));
}

/// The total of the segment that starts at `point`, whose last digit counts its tiles.
ValueId segment_total(StageBuilder& builder, const Product& product, Digits digits, Point point) {
  const AxisId row = builder.analysis.row;
  const Digit tiles = digits.back();
  digits.pop_back();
  Digit chains{unrolled, tiles.stride / kDotChain, kDotChain};
  builder.declare(chains);
  const ValueId sum = builder.append(builder.for_fold(Opcode::accumulator, product.dot));
  builder.open_loop(row, tiles, point[row]);
  Instruction add =
      builder.for_fold(Opcode::accumulate, product.dot,
                       {sum, chain_totals(builder, product, digits, point, chains), kNone});
  add.variables = {chains.variable};
  builder.append(std::move(add));
  builder.barrier();
  builder.close_loops();
  return builder.append(builder.for_fold(Opcode::total, product.dot, {sum, kNone, kNone}));
}

bool suits(const Analysis& analysis, const Product& product) {
  constexpr int64_t kLeastSharedBytes = 200 << 10;
  const Factor& matrix = product.columns();
  const Factor& vector = product.rows();
  const auto is_row_in_memory = [&](const Factor& factor) {
    const int64_t bytes = analysis.element_bytes(factor.source);
    return analysis.nest.expressions[factor.source].kind == ExpressionKind::load &&
           Analysis::is_contiguous(analysis.access_of(factor.source), analysis.row) &&
           (bytes == 2 || bytes == 4);
  };
  return analysis.is_gpu() && analysis.profile.shared_bytes > kLeastSharedBytes &&
         analysis.nest.expressions[product.dot].tier == Tier::exact &&
         analysis.element_bytes(product.dot) == 4 && matrix.axis != kNone &&
         analysis.most(matrix.axis) >= 128 && analysis.most(analysis.row) > 2 * kDotChain &&
         vector.axis == kNone && is_row_in_memory(matrix) && is_row_in_memory(vector) &&
         !analysis.depends(vector.source, matrix.axis);
}

}  // namespace

bool generate_vector_product(const Analysis& analysis, Kernel& kernel) {
  const Product product(analysis, analysis.row_folds()[0]);
  if (!suits(analysis, product)) return false;
  const AxisId row = analysis.row;
  const AxisId lead = product.columns().axis;
  Layout layout(analysis);
  lay_out_chain(layout, analysis.nest, product.dot, {.registers = 64});
  // A tile is a whole segment, which lies best in memory, unless much of the last would be empty.
  const int64_t empty = -analysis.typical(row) & (kDotSegment - 1);
  const bool fills_segments = 8 * empty < analysis.typical(row);
  layout.add_bits(row, lane, fills_segments ? layout.free_lanes() : 3);
  layout.digits[row].push_back(
      {loop, std::min(kDotSegment / layout.span(row), layout.remaining(row)), layout.span(row)});
  const auto within = static_cast<std::ptrdiff_t>(layout.digits[row].size());
  layout.add_bits(lead, lane, layout.free_lanes());
  // Two blocks fit a multiprocessor, and more where a lack of vectors makes them slow to load.
  const bool has_room = analysis.element_bytes(product.columns().source) == 2 &&
                        analysis.element_bytes(product.rows().source) == 2;
  layout.add_bits(lead, warp, has_room && analysis.vector_length(row) > 1 ? 2 : 1);
  const bool splits =
      layout.remaining(row) > 2 && layout.parallel_tiles() < 8.0 * analysis.profile.units;
  layout.add(row, splits ? grid : loop,
             splits ? int64_t{1} << layout.remaining_bits(row) : layout.remaining(row));
  layout.add_grid();
  kernel.name = splits ? "product_vector_split" : "product_vector";

  StageBuilder builder(analysis, kernel, layout, lead);
  builder.stage.resident_blocks = 2;
  const Digits digits = builder.layout.digits[row];
  Fold segments(builder, {product.dot}, {digits.begin() + within, digits.end()});
  segments.eliminate(builder.point(), [&](const Point& point) -> std::vector<ValueId> {
    return {segment_total(builder, product, {digits.begin(), digits.begin() + within}, point)};
  });
  builder.recipes.clear();
  const auto store = [&](StageBuilder& last, Fold& fold) {
    last.provide(product.dot, last.point(), fold.finish()[0]);
    last.store_outputs(last.point());
    last.commit();
  };
  if (!splits) {
    store(builder, segments);
    return true;
  }
  const Fold::Parked parked = segments.park();
  builder.commit();
  std::erase_if(layout.digits[row], [](const Digit& digit) { return digit.kind != lane; });
  StageBuilder gatherer(analysis, kernel, layout, lead);
  Fold rest(gatherer, {product.dot}, gatherer.layout.digits[row]);
  rest.resume(parked, gatherer.point());
  store(gatherer, rest);
  return true;
}

}  // namespace samebits::scheduling
