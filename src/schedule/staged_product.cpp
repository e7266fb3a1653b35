/// A GPU's products: each block streams tiles of both factors through rings in shared memory, a few
/// steps ahead of the threads' register tiles. Without asynchronous copies a ring is a single slot.
#include <algorithm>

#include "graph/orders.h"
#include "schedule/filling.h"
#include "schedule/fragments.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

constexpr int64_t kVectorBytes = 16;
constexpr int64_t kLeastStep = 16;

/// The units that a block's tile is grown for: the fewer, the larger it gets.
double units_to_fill(const Analysis& analysis) {
  constexpr std::array kShares = {1.0, 0.0625, 0.25, 0.5, 2.0, 4.0, 16.0};
  return analysis.profile.units * kShares.at(analysis.knobs.tile % kShares.size());
}

int64_t cell_bytes(const Analysis& analysis, const Factor& factor) {
  return std::max<int64_t>(analysis.element_bytes(factor.source),
                           analysis.profile.target == Target::webgpu ? 4 : 1);
}

/// How many bits of one factor's axis each part of a block counts.
struct SideBits {
  int lanes = 0;
  int warps = 0;
  int registers = 0;
  [[nodiscard]] int sum() const { return lanes + warps + registers; }
};

/// Grows a block's tile bit by bit, along the shorter side, while there are blocks enough.
std::array<SideBits, 2> choose_tile(const Analysis& analysis, const Product& product) {
  std::array<SideBits, 2> sides;
  std::array<int, 2> length{};
  for (size_t side = 0; side < 2; ++side) {
    const AxisId axis = product.factors[side].axis;
    length[side] = axis == kNone ? 0 : bits_for(analysis.most(axis));
  }
  const auto has_blocks = [&](double count) {
    const auto tile = static_cast<double>(int64_t{1} << (sides[0].sum() + sides[1].sum()));
    return analysis.volume(analysis.parallel) / tile >= count * units_to_fill(analysis);
  };
  const auto grow = [&](int SideBits::* part, int most) {
    const size_t wide = product.wide;
    const size_t first = sides[wide].sum() <= sides[1 - wide].sum() ? wide : 1 - wide;
    for (const size_t side : {first, 1 - first}) {
      if (sides[side].sum() < length[side] && sides[side].*part < most) {
        ++(sides[side].*part);
        return;
      }
    }
  };
  for (int bit = 0; bit < bits_for(analysis.profile.lanes); ++bit) grow(&SideBits::lanes, 5);
  const bool is_roomy =
      analysis.element_bytes(product.dot) == 4 && analysis.profile.unrolling >= 1024;
  const int most_registers = is_roomy ? 3 : 2;
  const bool is_matrix = length[0] > 0 && length[1] > 0;
  for (int bit = 0; bit < analysis.warp_bits_for(5); ++bit) grow(&SideBits::warps, 3);
  for (int bit = 0; bit < 2 && is_matrix; ++bit) grow(&SideBits::registers, most_registers);
  for (int bit = analysis.warp_bits_for(5); bit < analysis.warp_bits_for(7) && has_blocks(2);
       ++bit) {
    grow(&SideBits::warps, 3);
  }
  for (int bit = 2; bit < 2 * most_registers && is_matrix && has_blocks(2); ++bit) {
    grow(&SideBits::registers, most_registers);
  }
  return sides;
}

/// One factor's ring, with dimensions (sequence, own axis, contracted axis).
class Ring {
 public:
  Ring(StageBuilder& builder, ExpressionId dot, const Factor& factor, TileSide own, TileSide depth,
       int64_t slots)
      : builder_(builder),
        factor_(factor),
        own_(own),
        depth_(depth),
        region_(builder.kernel.regions.size()),
        along_depth_(factor.runs_along_row || factor.axis == kNone),
        filling_(builder, dot, factor.source, along_depth_ ? depth : own,
                 along_depth_ ? own : depth, builder.layout.used_bits(warp)) {
    const Analysis& analysis = builder.analysis;
    const int64_t vector = kVectorBytes / cell_bytes(analysis, factor);
    // Rows that start one vector apart, modulo the banks, can be read without conflicts.
    const bool staggers = along_depth_ ? own.span > 1 : analysis.has_cores_for(dot);
    const int64_t pitch = (along_depth_ ? depth : own).span + (staggers ? vector : 0);
    const int64_t cells = pitch * (along_depth_ ? own : depth).span;
    builder.kernel.regions.push_back(
        {.dtype = analysis.nest.expressions[factor.source].dtype,
         .dimensions = {{slots, (cells + vector - 1) / vector * vector},
                        {own.span, along_depth_ ? pitch : 1},
                        {depth.span, along_depth_ ? 1 : pitch}},
         .ring = true});
    if (analysis.profile.async_copy) return;
    Region& region = builder.kernel.regions.back();
    region.dimensions.erase(region.dimensions.begin());
    region.ring = false;
  }

  /// Starts moving the tile with that sequence number into its slot.
  void fill(const Affine& sequence) const {
    Point point = builder_.point();
    point[depth_.axis] = {sequence.constant * depth_.span};
    for (const AffineTerm& term : sequence.terms) {
      add_term(point[depth_.axis], term.variable, term.coefficient * depth_.span);
    }
    point = filling_.within_tile_of(point);
    filling_.fill(region_, point, cell_at(point, sequence));
  }

  /// The factor at a point within the tile that has that sequence number.
  [[nodiscard]] ValueId read(const Point& point, const Affine& sequence) const {
    return cast(factor_.expression,
                builder_.read(region_, factor_.source, cell_at(point, sequence)));
  }

 private:
  [[nodiscard]] std::vector<Affine> cell_at(const Point& point, const Affine& sequence) const {
    std::vector cell{
        sequence,
        own_.axis == kNone ? Affine{} : part_within(point[own_.axis], {.extent = own_.span}),
        part_within(point[depth_.axis], {.extent = depth_.span})};
    if (!builder_.kernel.regions[region_].ring) cell.erase(cell.begin());
    return cell;
  }

  /// Applies the casts that lead from the source to `expression`.
  [[nodiscard]] ValueId cast(ExpressionId expression, ValueId source) const {
    if (expression == factor_.source) return source;
    const Expression& map = builder_.analysis.nest.expressions[expression];
    return builder_.append({.opcode = Opcode::map,
                            .dtype = map.dtype,
                            .operation = Operation::cast,
                            .operands = {cast(map.operands[0], source), kNone, kNone},
                            .expression = expression});
  }

  StageBuilder& builder_;
  const Factor& factor_;
  TileSide own_;
  TileSide depth_;
  uint32_t region_;
  bool along_depth_;
  Filling filling_;
};

void lay_out_side(const Analysis& analysis, const Factor& factor, SideBits bits, Layout& layout) {
  if (factor.axis == kNone) return;
  // Registers come first where that makes a vector in shared memory.
  const int vector =
      factor.runs_along_row
          ? 0
          : std::min(bits.registers, bits_for(kVectorBytes / cell_bytes(analysis, factor)));
  layout.add_bits(factor.axis, unrolled, vector);
  layout.add_bits(factor.axis, lane, bits.lanes);
  layout.add_bits(factor.axis, unrolled, bits.registers - vector);
  layout.add_bits(factor.axis, warp, bits.warps);
}

/// Returns how much of the contracted axis to unroll, or 0 if rings would not pay.
int64_t lay_out_lanes(const Analysis& analysis, const Product& product, Layout& layout) {
  const std::array<SideBits, 2> sides = choose_tile(analysis, product);
  int64_t narrowest = kVectorBytes;
  for (const size_t side : {product.wide, 1 - product.wide}) {
    lay_out_side(analysis, product.factors[side], sides[side], layout);
    narrowest = std::min(narrowest, analysis.element_bytes(product.factors[side].source));
  }
  const int64_t depth = analysis.most(analysis.row);
  const bool shares_both = std::min(sides[0].sum(), sides[1].sum()) >= 3;
  const bool turns_rows =
      product.columns().runs_along_row && layout.parallel_tiles() >= analysis.profile.units;
  const bool starves = 4 * layout.parallel_tiles() < analysis.profile.units && depth > kDotSegment;
  if (layout.free_lanes() > 0 || depth <= kLeastStep || starves || !(shares_both || turns_rows))
    return 0;
  constexpr int kLeastTile = 128;  // Products in one step.
  if (!analysis.profile.async_copy)
    return shares_both && analysis.code_size(product.dot) * kLeastTile <= analysis.profile.unrolling
               ? 4
               : 0;
  return sides[0].registers + sides[1].registers > 4
             ? 16
             : std::max<int64_t>(kVectorBytes / narrowest, 8);
}

/// Grows a block from one fragment, by warps and then by registers, while there are blocks enough.
void lay_out_fragments(const Analysis& analysis, const Factor& left, AxisId columns,
                       Layout& layout) {
  const AxisId rows = left.axis;
  // Neighbouring rows of a factor that runs across the terms come in one read. Halves need no such
  // help, since a warp can read them transposed.
  const bool in_pairs = !left.runs_along_row && analysis.element_bytes(left.source) != 2;
  lay_out_fragment_rows(layout, rows, false, in_pairs);
  lay_out_fragment_columns(layout, columns, 3);
  const auto grow = [&](AxisId axis, VariableKind kind, double blocks) {
    if (axis != kNone && layout.parallel_tiles() >= blocks * units_to_fill(analysis))
      layout.add_bits(axis, kind, 1);
  };
  for (const AxisId axis : {columns, columns}) grow(axis, unrolled, 2);
  for (const AxisId axis : {rows, rows, columns}) grow(axis, warp, 2);
  for (const AxisId axis : {rows, rows, columns}) grow(axis, unrolled, 4);
}

/// How much of the contracted axis a slot holds. A thread's share of a slot is unrolled, so a small
/// block takes a small slot.
int64_t choose_step(const Analysis& analysis, const Layout& layout, int64_t bytes_per_step) {
  constexpr int64_t kSlotBytes = 32 << 10;
  const int64_t slot_bytes = analysis.profile.async_copy
                                 ? std::min(kSlotBytes, (kSlotBytes / 4) << layout.used_bits(warp))
                                 : 0;
  int64_t step = kLeastStep;
  while (2 * step * bytes_per_step <= slot_bytes &&
         4 * step <= std::min(analysis.most(analysis.row), 2 * kDotChain)) {
    step *= 2;
  }
  return step;
}

}  // namespace

bool generate_staged_product(const Analysis& analysis, const Product& product, Kernel& kernel) {
  const AxisId row = analysis.row;
  const bool on_cores = analysis.has_cores_for(product.dot);
  if (!on_cores && analysis.nest.expressions[product.dot].tier != Tier::exact) return false;
  // A fragment has 16 rows and 8 columns, so a skinny product lies the other way.
  const AxisId short_axis = product.rows().axis;
  const bool is_skinny = short_axis == kNone || analysis.most(short_axis) <= 8;
  size_t left = 0;
  if (on_cores) left = is_skinny ? product.wide : 1 - product.wide;
  const std::array factors{product.factors.at(left), product.factors.at(1 - left)};
  Layout layout(analysis);
  if (on_cores) lay_out_fragments(analysis, factors[0], factors[1].axis, layout);
  const int64_t registers = on_cores ? 32 : lay_out_lanes(analysis, product, layout);
  if (registers == 0 || bits_for(analysis.most(row) / registers) > analysis.loop_bits() + 5)
    return false;

  std::array<TileSide, 2> sides;
  int64_t bytes = 0;
  for (size_t side = 0; side < 2; ++side) {
    const AxisId axis = factors.at(side).axis;
    sides.at(side) = {axis, axis == kNone ? 1 : layout.span(axis)};
    bytes += analysis.element_bytes(factors.at(side).source) * sides.at(side).span;
  }
  // A few lone warps cannot hide one another's waits, so each unrolls its whole step.
  const bool is_sparse = on_cores && layout.used_bits(warp) == 0 &&
                         layout.parallel_tiles() <= 2.0 * analysis.profile.units;
  const int64_t slots = analysis.knobs.stages != 0 ? analysis.knobs.stages : (is_sparse ? 4 : 3);
  const int64_t step = choose_step(analysis, layout, bytes);
  lay_out_chain(layout, analysis.nest, product.dot,
                {is_sparse ? step : std::min(registers, step), step, on_cores});
  lay_out_chain_loops(layout, row);
  layout.add_grid();
  kernel.name = on_cores ? "product_fragments" : "product_staged";

  StageBuilder builder(analysis, kernel, layout, product.columns().axis);
  std::vector<Ring> rings;
  for (size_t side = 0; side < 2 && analysis.most(row) > step; ++side) {
    rings.emplace_back(builder, product.dot, factors.at(side), sides.at(side), TileSide{row, step},
                       slots);
  }
  const bool streams = !rings.empty() && analysis.profile.async_copy;
  const auto fill = [&](const Affine& sequence) {
    for (const Ring& ring : rings) ring.fill(sequence);
    if (streams) builder.append({.opcode = Opcode::commit});
  };
  if (streams) {
    fill({.terms = {{builder.open_loop(slots - 1), 1}}});
    builder.close_loops();
  }

  Affine sequence;
  const LoopHook advance = [&](const Digit& digit, const Point&) {
    if (digit.stride >= step) add_term(sequence, digit.variable, digit.stride / step);
    if (digit.stride != step) return;
    if (streams) builder.append({.opcode = Opcode::wait, .count = slots - 2});
    builder.barrier();
    fill({streams ? slots - 1 : 0, sequence.terms});
    if (!streams) builder.barrier();
  };
  const auto source = [&](size_t side) -> FactorSource {
    if (rings.empty()) return computed(builder, product.dot, factors.at(side).expression);
    return [&, side](const Point& point) { return rings[side].read(point, sequence); };
  };
  const Digits& digits = builder.layout.digits[row];
  const Accumulation accumulation =
      on_cores
          ? on_tensor_cores(builder, digits, {sides[0].axis, source(0)}, {sides[1].axis, source(1)})
          : in_lanes(builder, source(0), source(1));
  const ValueId total =
      contract(builder, product.dot, digits, builder.point(), accumulation, advance);
  if (streams) builder.append({.opcode = Opcode::wait});
  if (on_cores) widen_stores(builder, sides[1].axis);
  store_product(builder, product, builder.point(), total);
  builder.commit();
  return true;
}

}  // namespace samebits::scheduling
