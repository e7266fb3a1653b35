/// A GPU's products: each block streams tiles of both factors through rings in shared memory, a few
/// steps ahead of the threads' register tiles.
#include <algorithm>

#include "graph/orders.h"
#include "schedule/product.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

constexpr int64_t kSlots = 3;
constexpr int64_t kVectorBytes = 16;

int64_t element_bytes(const Analysis& analysis, ExpressionId expression) {
  return static_cast<int64_t>(size_of(analysis.nest.expressions[expression].dtype));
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
    return analysis.volume(analysis.parallel) / tile >= count * analysis.profile.units;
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
  const int most_registers = element_bytes(analysis, product.dot) == 4 ? 3 : 2;
  const bool is_matrix = length[0] > 0 && length[1] > 0;
  for (int bit = 0; bit < 2 && is_matrix; ++bit) grow(&SideBits::registers, most_registers);
  for (int bit = 0; bit < 2 && has_blocks(2); ++bit) grow(&SideBits::warps, 2);
  for (int bit = 2; bit < 2 * most_registers && is_matrix && has_blocks(2); ++bit) {
    grow(&SideBits::registers, most_registers);
  }
  return sides;
}

/// One factor's ring, with dimensions (sequence, own axis, contracted axis).
class Ring {
 public:
  Ring(StageBuilder& builder, const Factor& factor, int64_t width, int64_t step)
      : builder_(builder), factor_(factor), width_(width), step_(step) {
    const Analysis& analysis = builder.analysis;
    const int64_t vector = kVectorBytes / element_bytes(analysis, factor.source);
    const bool along_row = factor.runs_along_row || factor.axis == kNone;
    // Rows that start one vector apart, modulo the banks, can be read without conflicts.
    const int64_t pitch = along_row ? step + (width > 1 ? vector : 0) : width;
    const int64_t cells = pitch * (along_row ? width : step);
    builder.kernel.regions.push_back(
        {.dtype = analysis.nest.expressions[factor.source].dtype,
         .dimensions = {{kSlots, (cells + vector - 1) / vector * vector},
                        {width, along_row ? pitch : 1},
                        {step, along_row ? 1 : pitch}},
         .ring = true});
    region_ = builder.kernel.regions.size() - 1;
    lay_out_filling(along_row, vector);
  }

  /// Starts moving the tile with that sequence number into its slot.
  void fill(const Product& product, const Affine& sequence) {
    const Analysis& analysis = builder_.analysis;
    Point point = builder_.point();
    point[analysis.row] = within_[1];
    point[analysis.row].constant = sequence.constant * step_;
    for (const AffineTerm& term : sequence.terms) {
      add_term(point[analysis.row], term.variable, term.coefficient * step_);
    }
    if (factor_.axis != kNone) {
      Affine& own = point[factor_.axis];
      std::erase_if(own.terms, [&](const AffineTerm& term) { return term.coefficient < width_; });
      for (const AffineTerm& term : within_[0].terms)
        add_term(own, term.variable, term.coefficient);
    }
    std::vector<Affine> cell{sequence, within_[0], within_[1]};
    if (is_plain_load()) {
      Instruction copy = builder_.load(factor_.source, point);
      const AxisId run = within_is_row_ ? analysis.row : factor_.axis;
      const int64_t bytes =
          std::max<int64_t>(copy.count, 1) * element_bytes(analysis, factor_.source);
      if (bytes >= 4 && (copy.count <= 1 || copy.axis == run)) {
        copy.opcode = Opcode::copy;
        copy.slot = region_;
        copy.mask |= axis_bit(analysis.row);
        copy.variables = builder_.leaders(cell, Space::shared);
        copy.cell = std::move(cell);
        builder_.append(std::move(copy));
        return;
      }
    }
    const ValueId value = builder_.value(factor_.source, point);
    builder_.write(region_, builder_.pad(value, product.dot, point[analysis.row]), std::move(cell));
  }

  /// The factor at a point within the tile that has that sequence number.
  ValueId read(const Point& point, const Affine& sequence) {
    const auto within = [&](AxisId axis, int64_t span) {
      Affine part = axis == kNone ? Affine{} : point[axis];
      std::erase_if(part.terms, [&](const AffineTerm& term) { return term.coefficient >= span; });
      return part;
    };
    const std::vector<Affine> cell{sequence, within(factor_.axis, width_),
                                   within(builder_.analysis.row, step_)};
    return cast(factor_.expression, builder_.read(region_, factor_.source, cell));
  }

 private:
  [[nodiscard]] bool is_plain_load() const {
    const Expression& source = builder_.analysis.nest.expressions[factor_.source];
    return source.kind == ExpressionKind::load && source.operands[0] == kNone &&
           builder_.analysis.depends(factor_.source, builder_.analysis.row);
  }

  /// Applies the casts that lead from the source to `expression`.
  ValueId cast(ExpressionId expression, ValueId source) {
    if (expression == factor_.source) return source;
    const Expression& map = builder_.analysis.nest.expressions[expression];
    return builder_.append({.opcode = Opcode::map,
                            .dtype = map.dtype,
                            .operation = Operation::cast,
                            .operands = {cast(map.operands[0], source), kNone, kNone},
                            .expression = expression});
  }

  /// The whole block fills a tile: a vector for each thread, threads next, then more registers.
  void lay_out_filling(bool along_row, int64_t vector) {
    const Analysis& analysis = builder_.analysis;
    within_is_row_ = along_row;
    const int64_t run = is_plain_load()
                            ? analysis.run_length(analysis.access_of(factor_.source),
                                                  along_row ? analysis.row : factor_.axis, vector)
                            : 1;
    Digits parts(bits_for(run));
    for (const VariableKind kind : {lane, warp}) {
      for (int bit = 0; bit < bits_for(geometry(builder_.stage, kind)); ++bit) {
        parts.push_back({.kind = kind, .bit = bit});
      }
    }
    size_t next = 0;
    for (const bool is_row : {along_row, !along_row}) {
      for (int64_t stride = 1; stride < (is_row ? step_ : width_); stride *= 2) {
        Digit digit = next < parts.size() ? parts[next++] : Digit{};
        builder_.declare(digit);
        add_term(within_[is_row ? 1 : 0], digit.variable, stride);
      }
    }
  }

  StageBuilder& builder_;
  const Factor& factor_;
  int64_t width_;
  int64_t step_;
  uint32_t region_ = kNone;
  bool within_is_row_ = false;
  std::array<Affine, 2> within_;  ///< The filling threads' cell: own axis, then contracted axis.
};

void lay_out_side(const Analysis& analysis, const Factor& factor, SideBits bits, Layout& layout) {
  if (factor.axis == kNone) return;
  // Registers come first where that makes a vector in shared memory.
  const int vector =
      factor.runs_along_row
          ? 0
          : std::min(bits.registers,
                     bits_for(kVectorBytes / element_bytes(analysis, factor.source)));
  layout.add_bits(factor.axis, unrolled, vector);
  layout.add_bits(factor.axis, lane, bits.lanes);
  layout.add_bits(factor.axis, unrolled, bits.registers - vector);
  layout.add_bits(factor.axis, warp, bits.warps);
}

}  // namespace

bool generate_staged_product(const Analysis& analysis, const Product& product, Kernel& kernel) {
  constexpr int64_t kSlotBytes = 32 << 10;
  constexpr int64_t kLeastStep = 16;
  const AxisId row = analysis.row;
  const std::array<SideBits, 2> sides = choose_tile(analysis, product);
  Layout layout(analysis);
  for (const size_t side : {product.wide, 1 - product.wide}) {
    lay_out_side(analysis, product.factors[side], sides[side], layout);
  }
  const bool shares_both = std::min(sides[0].sum(), sides[1].sum()) >= 3;
  const bool turns_rows =
      product.columns().runs_along_row && layout.parallel_tiles() >= analysis.profile.units;
  const bool starves =
      4 * layout.parallel_tiles() < analysis.profile.units && analysis.most(row) > kDotSegment;
  if (layout.free_lanes() > 0 || analysis.most(row) <= kLeastStep || starves ||
      !(shares_both || turns_rows)) {
    return false;
  }

  int64_t bytes = 0;
  int64_t narrowest = kVectorBytes;
  for (size_t side = 0; side < 2; ++side) {
    const int64_t size = element_bytes(analysis, product.factors[side].source);
    bytes += size << sides[side].sum();
    narrowest = std::min(narrowest, size);
  }
  // A thread's share of a slot is unrolled, so a small block takes a small slot.
  const int64_t slot_bytes = std::min(kSlotBytes, (kSlotBytes / 4) << layout.used_bits(warp));
  int64_t step = kLeastStep;
  while (2 * step * bytes <= slot_bytes && 4 * step <= std::min(analysis.most(row), 2 * kDotChain))
    step *= 2;
  const bool holds_many = sides[0].registers + sides[1].registers > 4;
  lay_out_chain(layout, row, holds_many ? 16 : std::max<int64_t>(kVectorBytes / narrowest, 8),
                step);
  lay_out_chain_loops(layout, row);
  layout.add_grid();
  kernel.name = "product_staged";

  StageBuilder builder(analysis, kernel, layout, product.columns().axis);
  std::array<Ring, 2> rings{Ring(builder, product.factors[0], int64_t{1} << sides[0].sum(), step),
                            Ring(builder, product.factors[1], int64_t{1} << sides[1].sum(), step)};
  const auto fill = [&](const Affine& sequence) {
    for (Ring& ring : rings) ring.fill(product, sequence);
    builder.append({.opcode = Opcode::commit});
  };
  fill({.terms = {{builder.open_loop(kSlots - 1), 1}}});
  builder.close_loops();

  Affine sequence;
  const LoopHook advance = [&](const Digit& digit, const Point&) {
    if (digit.stride >= step) add_term(sequence, digit.variable, digit.stride / step);
    if (digit.stride != step) return;
    builder.append({.opcode = Opcode::wait, .count = kSlots - 2});
    builder.barrier();
    fill({kSlots - 1, sequence.terms});
  };
  const FactorSource source = [&](const Point& point) {
    return std::array{rings[0].read(point, sequence), rings[1].read(point, sequence)};
  };
  const ValueId total = contract(builder, product, builder.point(), source, advance);
  builder.append({.opcode = Opcode::wait});
  store_product(builder, product, builder.point(), total);
  builder.commit();
  return true;
}

}  // namespace samebits::scheduling
