/// The scan generator. A tile goes up its digits, adding halves and remembering each left half, and
/// comes down again with the prefixes before and after each part: Brent and Kung's scan, digit by
/// digit. Tiles follow each other in a loop, or in one pass over a ticketed grid.
#include <algorithm>
#include <ranges>

#include "schedule/fold.h"
#include "schedule/generators.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

void lay_out_gpu(const Analysis& analysis, AxisId lead, Layout& layout) {
  const Profile& profile = analysis.profile;
  const AxisId row = analysis.row;
  const std::vector<AxisId> order = analysis.parallel_order(lead);
  const int items = bits_for(analysis.affordable_items(profile.scan_items));
  const int warps = bits_for(profile.scan_warps);
  if (lead != row) {
    layout.spread_bits(order, lane, layout.free_lanes());
    layout.add_bits(row, unrolled, std::min(items, 4));
    const bool few_columns = layout.parallel_tiles() < 32.0 * profile.units;
    layout.spread_bits(order, warp, few_columns ? layout.add_bits(row, warp, warps) : warps - 1);
    layout.add(row, loop, layout.remaining(row));
    return;
  }
  const int vector = std::min(bits_for(analysis.vector_length(row)), items);
  layout.add_bits(row, unrolled, vector);
  layout.add_bits(row, lane, layout.free_lanes());
  // Without vectors, each item has its own shuffles and the left halves that go with them.
  layout.add_bits(row, unrolled, std::min(items - vector, vector > 1 ? 4 : 3));
  const int spare = layout.add_bits(row, warp, warps);
  const bool few_rows = layout.parallel_tiles() < 8.0 * profile.units;
  const bool one_pass = profile.blocks_progress && few_rows && layout.remaining(row) > 4;
  layout.add(row, one_pass ? grid : loop, layout.remaining(row));
  layout.spread_bits(order, lane, layout.free_lanes());
  layout.spread_bits(order, warp, spare - 1);
}

void lay_out_cpu(const Analysis& analysis, AxisId lead, Layout& layout) {
  const int items = bits_for(analysis.affordable_items(analysis.profile.scan_items));
  layout.add_simd_lanes(lead);
  if (lead != analysis.row) layout.add_bits(lead, unrolled, items);
  layout.add_bits(analysis.row, unrolled, items);
  layout.add(analysis.row, loop, layout.remaining(analysis.row));
}

AxisId choose_lead(const Analysis& analysis, bool plain) {
  if (plain) return analysis.lead_axis(analysis.parallel);
  // Only lanes along the row can share a long one among blocks.
  const bool few_long_rows = analysis.volume(analysis.parallel) < 8.0 * analysis.profile.lanes &&
                             analysis.most(analysis.row) > 16384;
  if (analysis.is_gpu() && few_long_rows) return analysis.row;
  return analysis.lead_axis(analysis.parallel | axis_bit(analysis.row));
}

/// The prefixes just before and just after a part of the row.
struct Prefixes {
  ValueId before = kNone;
  ValueId after = kNone;
};

class TileScan {
 public:
  TileScan(StageBuilder& builder, ExpressionId scan) : builder_(builder), scan_(scan) {}

  /// Returns the tile's total.
  ValueId go_up(ValueId value, const Digits& digits) {
    Digits warps;
    for (const Digit& digit : digits) {
      if (digit.kind == warp) warps.push_back(digit);
      if (digit.kind == unrolled || digit.kind == lane) value = step_up(value, digit.variable);
    }
    if (warps.empty()) return value;
    // Every thread takes all the warps' totals into registers.
    Digits cell = parallel_digits(builder_, scan_, Space::shared);
    cell.insert(cell.end(), warps.begin(), warps.end());
    const DType dtype = builder_.analysis.nest.expressions[scan_].dtype;
    const uint32_t region = builder_.add_region(Space::shared, dtype, cell);
    builder_.write(region, value, cell_of(cell));
    builder_.barrier();
    for (Digit& digit : cell | std::views::drop(cell.size() - warps.size())) {
      const VariableId bit = digit.variable;
      digit = {};
      builder_.declare(digit);
      stand_ins_.push_back({digit.variable, bit});
    }
    value = builder_.read(region, scan_, cell_of(cell));
    for (const StandIn& stand_in : stand_ins_) value = step_up(value, stand_in.variable);
    return value;
  }

  /// Returns each element's prefix, given those around the tile.
  ValueId go_down(Prefixes prefixes) {
    for (size_t step = steps_.size(); step-- > 0;) {
      const auto [variable, left] = steps_[step];
      const ValueId middle = combine(prefixes.before, left);
      prefixes = {choose(variable, prefixes.before, middle),
                  choose(variable, middle, prefixes.after)};
      if (!stand_ins_.empty() && variable == stand_ins_[0].variable) {
        prefixes = {own_warps(prefixes.before), own_warps(prefixes.after)};
      }
    }
    return builder_.analysis.nest.expressions[scan_].exclusive ? prefixes.before : prefixes.after;
  }

  ValueId combine(ValueId prefix, ValueId total) {
    return builder_.append(builder_.for_fold(Opcode::combine, scan_, {prefix, total, kNone}));
  }

  [[nodiscard]] bool shares_memory() const { return !stand_ins_.empty(); }

 private:
  struct Step {
    VariableId variable;
    ValueId left;
  };
  struct StandIn {
    VariableId variable;
    VariableId warp_bit;
  };

  ValueId step_up(ValueId value, VariableId variable) {
    steps_.push_back({variable, pick(value, variable, 0)});
    return builder_.reduce(value, scan_, variable);
  }

  ValueId pick(ValueId value, VariableId variable, int64_t position) {
    Instruction pick = builder_.for_fold(Opcode::pick, scan_, {value, kNone, kNone});
    pick.variable = variable;
    pick.count = position;
    return builder_.append(std::move(pick));
  }

  ValueId choose(VariableId variable, ValueId low, ValueId high) {
    Instruction choose = builder_.for_fold(Opcode::choose, scan_, {low, high, kNone});
    choose.variable = variable;
    return builder_.append(std::move(choose));
  }

  ValueId own_warps(ValueId value) {
    for (const auto [variable, warp_bit] : stand_ins_) {
      const ValueId low = pick(value, variable, 0);
      value = choose(warp_bit, low, pick(value, variable, 1));
    }
    return value;
  }

  StageBuilder& builder_;
  ExpressionId scan_;
  std::vector<Step> steps_;
  std::vector<StandIn> stand_ins_;
};

}  // namespace

void generate_scan(const Analysis& analysis, bool plain, Kernel& kernel) {
  const AxisId row = analysis.row;
  const AxisId lead = choose_lead(analysis, plain);
  Layout layout(analysis);
  if (plain) {
    layout.add_simd_lanes(lead);
    layout.add(row, loop, layout.remaining(row));
  } else if (analysis.is_gpu()) {
    lay_out_gpu(analysis, lead, layout);
  } else {
    lay_out_cpu(analysis, lead, layout);
  }
  layout.add_grid();

  StageBuilder builder(analysis, kernel, layout, lead);
  const Digits digits = builder.layout.digits[row];
  const VariableKind top = digits.empty() ? unrolled : digits.back().kind;
  builder.stage.ticketed = top == grid;
  kernel.name = lead == row ? "scan" : "scan_columns";
  if (top == grid) kernel.name += "_one_pass";

  Point point = builder.point();
  VariableId tiles = top == grid ? digits.back().variable : kNone;
  if (top == loop) tiles = builder.open_loop(row, digits.back(), point[row]);

  const ExpressionId scan = analysis.row_folds()[0];
  const ExpressionId operand = analysis.nest.expressions[scan].operands[0];
  TileScan tile(builder, scan);
  const ValueId total =
      tile.go_up(builder.padded(builder.value(operand, point), operand, scan, point), digits);
  Prefixes around;
  if (tiles == kNone) {
    Instruction identity = builder.for_fold(Opcode::identity, scan);
    identity.coordinates = restricted(point, analysis.dependencies[scan] & ~axis_bit(row));
    around.before = builder.append(std::move(identity));
    around.after = tile.combine(around.before, total);
  } else {
    Instruction prefix = builder.for_fold(Opcode::prefix, scan, {total, kNone, kNone});
    prefix.variable = tiles;
    around.after = builder.append(std::move(prefix));
    around.before =
        builder.append(builder.for_fold(Opcode::previous, scan, {around.after, kNone, kNone}));
  }
  builder.provide(scan, point, builder.finish(tile.go_down(around), scan));
  builder.store_outputs(point, OutputKind::before_folds);
  builder.store_outputs(point, OutputKind::after_folds);
  if (top == loop) {
    if (tile.shares_memory()) builder.barrier();
    builder.close_loops();
  }
  builder.commit();
}

}  // namespace samebits::scheduling
