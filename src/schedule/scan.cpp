/// The scan generator. A tile goes up its digits, adding halves and remembering each left half, and
/// comes down again with the prefixes before and after each part: Brent and Kung's scan, digit by
/// digit. Tiles follow each other in a loop, or in one pass over a ticketed grid. Where blocks
/// cannot wait for each other, a stage in between scans the tiles' totals.
#include <algorithm>
#include <functional>
#include <iterator>
#include <optional>
#include <ranges>
#include <utility>

#include "schedule/fold.h"
#include "schedule/generators.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

/// The tiles' totals, as the second of three stages scans them: with registers of its own, the
/// threads that the row had, and a loop.
Digits digits_of_totals(const Digits& tile, int64_t span, int64_t tiles, int register_bits) {
  Digits digits(register_bits);
  for (const VariableKind kind : {lane, warp}) {
    std::ranges::copy_if(tile, std::back_inserter(digits),
                         [&](const Digit& digit) { return digit.kind == kind; });
  }
  for (Digit& digit : digits) {
    digit = {digit.kind, 2, span, digit.bit};
    span *= 2;
    tiles = (tiles + 1) / 2;
  }
  digits.push_back({loop, tiles, span});
  return digits;
}

/// Covers the rest of the row with a loop, or else with the grid.
void add_tiles(const Analysis& analysis, bool wants_grid, Layout& layout) {
  const AxisId row = analysis.row;
  const int64_t tiles = layout.remaining(row);
  const bool is_long = bits_for(tiles) > analysis.loop_bits() + 3;
  layout.add(
      row,
      (wants_grid && tiles > (analysis.profile.blocks_progress ? 4 : 16)) || is_long ? grid : loop,
      tiles);
}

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
    add_tiles(analysis, false, layout);
    return;
  }
  const int vector = std::min(bits_for(analysis.vector_length(row)), items);
  layout.add_bits(row, unrolled, vector);
  layout.add_bits(row, lane, layout.free_lanes());
  const bool few_rows = layout.parallel_tiles() < 8.0 * profile.units;
  // Without vectors, each item has its own shuffles and the left halves that go with them. Large
  // tiles of one pass are regrouped instead, and wait less often for their prefixes.
  const bool is_large =
      profile.blocks_progress && few_rows && layout.remaining(row) > 512 &&
      analysis.volume(analysis.parallel | axis_bit(row)) > 32768.0 * profile.units &&
      analysis.element_bytes(analysis.row_folds()[0]) == 4;
  const int groups = is_large ? (vector > 0 ? 4 : 5) : (vector > 1 ? 4 : 3);
  // Half the threads do the same a little faster, which pays for twice the code in a huge scan.
  const bool is_huge = is_large && vector == 2 && analysis.typical(row) >= 1 << 27 &&
                       analysis.affordable_items(128) == 128 && items == 6;
  layout.add_bits(row, unrolled, is_huge ? groups + 1 : std::min(items - vector, groups));
  const int spare =
      layout.add_bits(row, warp, is_large && !is_huge ? analysis.warp_bits_for(8) : warps);
  add_tiles(analysis, few_rows, layout);
  layout.spread_bits(order, lane, layout.free_lanes());
  layout.spread_bits(order, warp, spare - 1);
}

void lay_out_cpu(const Analysis& analysis, AxisId lead, Layout& layout) {
  const int items = bits_for(analysis.affordable_items(analysis.profile.scan_items));
  layout.add_simd_lanes(lead);
  if (lead != analysis.row) layout.add_bits(lead, unrolled, items);
  layout.add_bits(analysis.row, unrolled, items);
  // Sharing a row means reading it twice, which pays once most threads would be idle.
  constexpr int64_t kLeastShared = 1 << 18;
  const bool shares = lead == analysis.row && analysis.typical(analysis.row) >= kLeastShared &&
                      4 * layout.parallel_tiles() <= analysis.profile.units;
  layout.add(analysis.row, shares ? grid : loop, layout.remaining(analysis.row));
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

  /// Returns the prefixes around each element, given those around the tile.
  Prefixes go_down(Prefixes prefixes) {
    for (size_t step = steps_.size(); step-- > 0;) {
      const auto [variable, left] = steps_[step];
      const ValueId middle = combine(prefixes.before, left);
      prefixes = {choose(variable, prefixes.before, middle),
                  choose(variable, middle, prefixes.after)};
      if (!stand_ins_.empty() && variable == stand_ins_[0].variable) {
        prefixes = {own_warps(prefixes.before), own_warps(prefixes.after)};
      }
    }
    return prefixes;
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

/// Passes the totals of a tile's vectors through shared memory, so that each thread scans
/// neighbours. That spares the shuffles of all its vectors but one, and the registers for their
/// left halves, so more blocks can wait for their prefixes at a time.
class Regrouping {
 public:
  Regrouping(StageBuilder& builder, ExpressionId scan, const Digits& tile)
      : builder_(builder), scan_(scan) {
    const auto first_lane = std::ranges::find(tile, lane, &Digit::kind);
    within_vector.assign(tile.begin(), first_lane);
    int64_t stride = own_.stride = first_lane->stride;
    for (const VariableKind kind : {unrolled, lane, warp}) {
      if (kind == lane) threads_.stride = stride;
      for (Digit digit : std::span(first_lane, tile.end())) {
        if (digit.kind != kind) continue;
        digit.stride = std::exchange(stride, 2 * stride);
        builder.declare(digit);
        regrouped.push_back(digit);
      }
    }
    own_.extent = threads_.stride / own_.stride;
    threads_.extent = stride / threads_.stride;
    as_loaded_ = cell_at(coordinate_of(tile));
    as_regrouped_ = cell_at(coordinate_of(regrouped));
  }

  /// Whether the tile is the block's only one, and a thread has several vectors of it.
  static bool pays_for(const StageBuilder& builder, ExpressionId scan, const Digits& tile) {
    const auto first_lane = std::ranges::find(tile, lane, &Digit::kind);
    return parallel_digits(builder, scan, Space::shared).empty() &&
           std::ranges::count(first_lane, tile.end(), unrolled, &Digit::kind) >= 2;
  }

  Digits within_vector;
  Digits regrouped;

  ValueId gather(ValueId totals) {
    const uint32_t region = written(totals, as_loaded_);
    builder_.barrier();
    return builder_.read(region, scan_, as_regrouped_);
  }

  Prefixes hand_back(Prefixes prefixes) {
    const bool is_exclusive = builder_.analysis.nest.expressions[scan_].exclusive;
    std::vector<ValueId*> needed{&prefixes.before, &prefixes.after};
    if (within_vector.empty()) needed.erase(needed.begin() + (is_exclusive ? 1 : 0));
    for (ValueId* value : needed) *value = written(*value, as_regrouped_);
    builder_.barrier();
    for (ValueId* value : needed) *value = builder_.read(*value, scan_, as_loaded_);
    return prefixes;
  }

 private:
  [[nodiscard]] std::vector<Affine> cell_at(const Affine& coordinate) const {
    return {part_within(coordinate, own_), part_within(coordinate, threads_)};
  }

  /// Threads start an odd number of vectors apart, and so read without conflicts.
  uint32_t written(ValueId value, const std::vector<Affine>& cell) {
    const DType dtype = builder_.analysis.nest.expressions[scan_].dtype;
    const uint32_t region = builder_.add_region(Space::shared, dtype, {own_, threads_});
    builder_.kernel.regions[region].dimensions[1].stride +=
        16 / builder_.analysis.element_bytes(scan_);
    builder_.write(region, value, cell);
    return region;
  }

  StageBuilder& builder_;
  ExpressionId scan_;
  Digit own_;
  Digit threads_;
  std::vector<Affine> as_loaded_;
  std::vector<Affine> as_regrouped_;
};

/// One stage's way through a row's tiles.
struct Sweep {
  std::function<ValueId(const Point&)> element;
  /// Gives the prefixes around a tile. If empty, they come from the tiles before it.
  std::function<Prefixes()> around;
  std::function<void(const Point&, Prefixes)> finish;
};

void run_sweep(StageBuilder& builder, const Sweep& sweep) {
  const Analysis& analysis = builder.analysis;
  const AxisId row = analysis.row;
  const ExpressionId scan = analysis.row_folds()[0];
  const Digits digits = builder.layout.digits[row];
  const VariableKind top = digits.empty() ? unrolled : digits.back().kind;
  Point point = builder.point();
  VariableId tiles = top == grid ? digits.back().variable : kNone;
  if (top == loop) tiles = builder.open_loop(row, digits.back(), point[row]);

  TileScan tile(builder, scan);
  TileScan vectors(builder, scan);
  std::optional<Regrouping> regrouping;
  ValueId total = sweep.element(point);
  if (top == grid && !sweep.around && Regrouping::pays_for(builder, scan, digits)) {
    regrouping.emplace(builder, scan, digits);
    // Left to aim at occupancy, NVIDIA's assembler keeps few of the loads under way.
    builder.stage.resident_blocks = 2;
    total = regrouping->gather(vectors.go_up(total, regrouping->within_vector));
  }
  total = tile.go_up(total, regrouping ? regrouping->regrouped : digits);
  Prefixes around;
  if (sweep.around) {
    around = sweep.around();
  } else if (tiles == kNone) {
    Instruction identity = builder.for_fold(Opcode::identity, scan);
    identity.coordinates = restricted(point, analysis.dependencies[scan] & ~axis_bit(row));
    around.before = builder.append(std::move(identity));
    around.after = tile.combine(around.before, total);
  } else {
    builder.stage.ticketed = top == grid;
    Instruction prefix = builder.for_fold(Opcode::prefix, scan, {total, kNone, kNone});
    prefix.variable = tiles;
    around.after = builder.append(std::move(prefix));
    around.before =
        builder.append(builder.for_fold(Opcode::previous, scan, {around.after, kNone, kNone}));
  }
  around = tile.go_down(around);
  if (regrouping) around = vectors.go_down(regrouping->hand_back(around));
  sweep.finish(point, around);
  if (top == loop) {
    if (tile.shares_memory()) builder.barrier();
    builder.close_loops();
  }
  builder.commit();
}

/// The sweep from the scan's operand to the outputs.
Sweep sweep_of_elements(StageBuilder& builder) {
  const ExpressionId scan = builder.analysis.row_folds()[0];
  const Expression& expression = builder.analysis.nest.expressions[scan];
  const ExpressionId operand = expression.operands[0];
  return {.element =
              [&builder, scan, operand](const Point& point) {
                return builder.padded(builder.value(operand, point), operand, scan, point);
              },
          .finish =
              [&builder, &expression, scan](const Point& point, Prefixes around) {
                builder.provide(
                    scan, point,
                    builder.finish(expression.exclusive ? around.before : around.after, scan));
                builder.store_outputs(point, OutputKind::before_folds);
                builder.store_outputs(point, OutputKind::after_folds);
              }};
}

/// The tiles' totals go to scratch, their prefixes take their place, and the tiles are read again.
void reduce_then_scan(const Analysis& analysis, Layout layout, AxisId lead, Kernel& kernel) {
  const AxisId row = analysis.row;
  const ExpressionId scan = analysis.row_folds()[0];
  Digit& tiles = layout.digits[row].back();
  Layout middle = layout;
  middle.digits[row] =
      digits_of_totals(layout.digits[row], tiles.stride, tiles.extent, lead == row ? 2 : 3);
  tiles.extent = middle.span(row) / tiles.stride;
  const auto add_region = [&](StageBuilder& builder) {
    Digits digits = parallel_digits(builder, scan, Space::scratch);
    digits.insert(digits.begin(), tiles);
    return builder.add_region(Space::scratch, analysis.nest.expressions[scan].dtype, digits);
  };
  const auto cell_at = [&](const StageBuilder& builder, const Point& point) {
    std::vector<Affine> cell = cell_of(parallel_digits(builder, scan, Space::scratch));
    cell.insert(cell.begin(), part_within(point[row], tiles));
    return cell;
  };

  StageBuilder first(analysis, kernel, layout, lead);
  const ValueId total =
      TileScan(first, scan)
          .go_up(sweep_of_elements(first).element(first.point()), first.layout.digits[row]);
  const uint32_t totals = add_region(first);
  first.write(totals, total, cell_at(first, first.point()));
  first.commit();

  StageBuilder second(analysis, kernel, middle, lead);
  const uint32_t before = add_region(second);
  const uint32_t after = add_region(second);
  run_sweep(second, {.element =
                         [&](const Point& point) {
                           return second.read(totals, scan, cell_at(second, point));
                         },
                     .finish =
                         [&](const Point& point, Prefixes around) {
                           second.write(before, around.before, cell_at(second, point));
                           second.write(after, around.after, cell_at(second, point));
                         }});

  StageBuilder third(analysis, kernel, layout, lead);
  Sweep sweep = sweep_of_elements(third);
  sweep.around = [&]() -> Prefixes {
    const std::vector<Affine> cell = cell_at(third, third.point());
    return {third.read(before, scan, cell), third.read(after, scan, cell)};
  };
  run_sweep(third, sweep);
}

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

  kernel.name = lead == row ? "scan" : "scan_columns";
  if (!layout.digits[row].empty() && layout.digits[row].back().kind == grid) {
    kernel.name += analysis.profile.blocks_progress ? "_one_pass" : "_split";
    if (!analysis.profile.blocks_progress) {
      reduce_then_scan(analysis, layout, lead, kernel);
      return;
    }
  }
  StageBuilder builder(analysis, kernel, layout, lead);
  run_sweep(builder, sweep_of_elements(builder));
}

}  // namespace samebits::scheduling
