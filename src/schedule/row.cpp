/// The row generator. Its forms differ only in their layouts: lanes run along the row or along a
/// parallel axis; a row without loops stays in registers between passes, and one with loops is read
/// again; a row with a grid digit takes two stages for each pass.
#include "schedule/row.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "graph/orders.h"
#include "schedule/fold.h"
#include "schedule/generators.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

/// For each expression, how many passes over the row it takes to know it.
std::vector<size_t> passes_needed(const Analysis& analysis) {
  const std::vector<Expression>& expressions = analysis.nest.expressions;
  std::vector<size_t> needed(expressions.size());
  for (ExpressionId id = 0; id < expressions.size(); ++id) {
    for (const ExpressionId operand : expressions[id].operands) {
      if (operand != kNone) needed[id] = std::max(needed[id], needed[operand]);
    }
    if (expressions[id].axis == analysis.row) ++needed[id];
  }
  return needed;
}

/// The reductions of each pass: those that need only the results of earlier passes.
std::vector<std::vector<ExpressionId>> passes_of(const Analysis& analysis) {
  const std::vector<size_t> needed = passes_needed(analysis);
  std::vector<std::vector<ExpressionId>> passes;
  for (const ExpressionId id : analysis.row_folds()) {
    passes.resize(std::max(passes.size(), needed[id]));
    passes[needed[id] - 1].push_back(id);
  }
  return passes;
}

/// Whether a row in registers takes only one for each element from any pass to the next.
bool keeps_one_word(const Analysis& analysis) {
  const std::vector<size_t> needed = passes_needed(analysis);
  std::map<size_t, ExpressionId> kept;  // By the pass after which it is.
  for (ExpressionId user = 0; user < needed.size(); ++user) {
    for (const ExpressionId id : analysis.nest.expressions[user].operands) {
      if (id == kNone || !analysis.depends(user, analysis.row) ||
          !analysis.depends(id, analysis.row))
        continue;
      for (size_t pass = needed[id]; pass < needed[user]; ++pass) {
        if (kept.try_emplace(pass, id).first->second != id || analysis.element_bytes(id) > 4)
          return false;
      }
    }
  }
  return true;
}

/// Whether a last sweep is needed. Other outputs along the row are stored in the first pass.
bool writes_rows(const Analysis& analysis) {
  return std::ranges::any_of(analysis.nest.outputs, [&](const Output& output) {
    return analysis.kind_of(output) == OutputKind::after_folds;
  });
}

class RowLayout {
 public:
  RowLayout(const Analysis& analysis, int sweeps, bool plain)
      : layout(analysis),
        lead(analysis.lead_axis(analysis.parallel |
                                (plain || transposes_rows(analysis) ? 0 : axis_bit(analysis.row)))),
        is_plain(plain),
        analysis_(analysis),
        profile_(analysis.profile),
        row_(analysis.row),
        order_(analysis.parallel_order(lead)),
        length_(layout.remaining_bits(row_)),
        sweeps_(sweeps),
        ordered_(any_ordered(analysis.nest, analysis.row_folds())) {
    if (plain) {
      layout.add_simd_lanes(lead);
      place({});
    } else if (!analysis.is_gpu()) {
      lay_out_cpu();
    } else if (lead == row_) {
      lay_out_gpu_rows();
    } else {
      lay_out_gpu_columns();
    }
    layout.add_grid();
  }

  Layout layout;
  AxisId lead;
  bool is_plain;
  int resident_blocks = 0;

 private:
  /// The bits of the row that go to the grid so that there are about `wanted` blocks, each with at
  /// least 2^`least` elements of the row.
  [[nodiscard]] int split_bits(double wanted, int least) const {
    const double blocks = layout.parallel_tiles();
    if (4 * blocks > wanted) return 0;
    const int bits =
        std::min(bits_for(static_cast<int64_t>(wanted / blocks) + 1) - 1, length_ - least);
    return bits >= 2 ? bits : 0;
  }

  /// Whether it takes several warps to read whole lines of memory.
  [[nodiscard]] bool has_narrow_warps() const { return analysis_.is_gpu() && profile_.lanes < 32; }

  void lay_out_cpu() {
    constexpr int kLeastTaskBits = 15;
    // Splitting a row that is read again would take it out of the cache.
    const double tasks = profile_.units == 1 ? 0 : (sweeps_ == 1 ? 16.0 : 8.0) * profile_.units;
    RowBits bits = lay_out_cpu_tile(analysis_, lead, sweeps_, layout);
    const int across = lead == row_ ? 0 : bits_for(layout.span(lead));
    bits.grid = split_bits(tasks, kLeastTaskBits - across);
    place(bits);
  }

  void lay_out_gpu_rows() {
    const int busy = analysis_.warp_bits_for(9);  // Such a block leaves room for another.
    const int usual = analysis_.warp_bits_for(8);
    const double rows = analysis_.volume(analysis_.parallel);
    const bool is_small =
        rows * static_cast<double>(analysis_.typical(row_)) < 16384.0 * profile_.units;
    const int items = bits_for(analysis_.affordable_items(is_small ? 8 : profile_.row_items));
    RowBits bits;
    int left = length_;
    const auto take = [&](int& field, int most) {
      const int count = std::clamp(most - field, 0, left);
      field += count;
      left -= count;
    };
    take(bits.vector, std::min(bits_for(analysis_.vector_length(row_)), items));
    // Short rows share a warp, which saves shuffles, so long as each takes whole sectors.
    take(bits.lanes, std::min(std::max(left - (is_small ? 0 : 2), 3), layout.free_lanes()));
    take(bits.items, items - bits.vector);

    const int resident = left + bits.items + bits.vector;
    int capacity = bits_for(analysis_.affordable_items(profile_.row_items));
    const int cluster = sweeps_ > 2 ? bits_for(profile_.max_cluster) : 0;
    // A block that has a multiprocessor's registers to itself still beats reading three times.
    if (cluster > 0 && resident == capacity + busy + cluster + 1 && bits.vector > 1) ++capacity;
    const bool is_cuda = profile_.target == Target::cuda;
    // Registers past the row's end cost as much as the others, and a mask each without vectors.
    const bool is_wasteful = is_cuda && bits.vector == 0 && length_ > 11 && !is_small &&
                             8 * analysis_.typical(row_) < int64_t{5} << length_;
    const bool is_light = analysis_.affordable_items(64) == 64 && keeps_one_word(analysis_);
    if (is_light && cluster == 3 && bits.vector == 2 && length_ == 17 && capacity == 5 &&
        rows >= profile_.units) {
      // Few threads spend few registers on anything but the row, so a third block fits. Many rows
      // pay for the longer code.
      bits = {.vector = 2, .lanes = 5, .items = 5, .warps = 2, .cluster = cluster};
      resident_blocks = 3;
    } else if (is_light && is_wasteful && sweeps_ > 1 && length_ <= 13 &&
               8 * analysis_.most(row_) <= int64_t{5} << length_) {
      bits = {.lanes = 5, .items = 1, .warps = 1, .pairs_warps = true, .unrolls_rest = true};
    } else if (sweeps_ > 1 && resident <= capacity + busy + cluster && !is_wasteful) {
      take(bits.warps, usual);
      take(bits.items, capacity - bits.vector);
      take(bits.cluster, std::min(cluster, left - 1));
      take(bits.warps, busy);
    } else if (sweeps_ > 1 && is_cuda) {
      size_rows_read_again(bits);
    } else {
      // Rows that are read again get large blocks, so that few are under way and they stay in
      // cache.
      bits.items = std::min(bits.items, std::max((sweeps_ > 1 ? 3 : 4) - bits.vector, 2));
      take(bits.warps, sweeps_ > 1 ? busy : usual);
      if (sweeps_ == 1 && rows > 64.0 * profile_.units)
        bits.warps = std::min(bits.warps, analysis_.warp_bits_for(has_narrow_warps() ? 6 : 5));
      bits.grid =
          split_bits(4.0 * profile_.units, bits.vector + bits.lanes + bits.items + bits.warps);
      if (is_cuda && bits.vector > 0 && bits.grid > 7 && capacity >= 5) {
        // One block folds all the pieces' results, so more loads come from larger pieces.
        bits.items = std::max(bits.items, capacity - bits.vector);
        bits.warps = busy;
      }
    }
    place(bits);
    layout.spread_bits(order_, lane, layout.free_lanes());
    layout.spread_bits(order_, warp, bits_for(profile_.row_warps) - layout.used_bits(warp));
  }

  /// Blocks are as large as leaves each warp a few steps, so that few rows are under way and they
  /// stay in cache. Rows that no cache holds are shared out among many small blocks.
  void size_rows_read_again(RowBits& bits) {
    constexpr int kUncachedBits = 19;
    const int wanted = length_ < 15 ? 16 : (bits.vector > 2 ? 64 : 32);
    const int items =
        std::min(bits_for(analysis_.affordable_items(wanted / 2)) + 1, bits_for(wanted));
    bits.items = std::max(items - bits.vector, 0);
    const int in_warp = bits.vector + bits.lanes + bits.items;
    const int usual = std::clamp(length_ - in_warp, 0, analysis_.warp_bits_for(8));
    bits.grid =
        split_bits((length_ >= kUncachedBits ? 32.0 : 4.0) * profile_.units, in_warp + usual + 1);
    // The largest blocks leave a thread 64 registers.
    const int most = analysis_.warp_bits_for(items > 4 ? 10 : 9);
    bits.warps =
        bits.grid > 0 ? usual : std::clamp(length_ - in_warp - (items > 5 ? 1 : 2), 0, most);
    if (bits.vector > 0 || bits.grid > 0) return;
    // Where a long row ends, pairs leave the schedulers more evenly loaded.
    bits.pairs_warps = bits.warps >= 4;
    if (items == 5 && bits.warps >= 3) resident_blocks = 32 >> bits.warps;
  }

  /// Where each row meets each column over an inner axis, a thread keeps several columns' operands
  /// in registers, and so shares the loads of a row among them. Returns the bits that count those.
  [[nodiscard]] int kept_column_bits() const {
    constexpr double kKeptBytes = 512;
    constexpr double kMostUnrolled = 32;
    const AxisSet outer = analysis_.parallel | axis_bit(row_);
    double bytes = 0;
    bool is_looped = false;
    for (const Access& access : analysis_.accesses) {
      if ((access.axes & axis_bit(lead)) == 0) continue;
      if ((access.axes & axis_bit(row_)) != 0) return 0;
      const double inner = analysis_.volume(access.axes & ~outer);
      is_looped |= inner > kMostUnrolled;
      if (access.guard != nullptr) bytes += inner * static_cast<double>(access.element_bytes);
    }
    if (profile_.target != Target::cuda || analysis_.steps != 0 || bytes < 32) return 0;
    if (is_looped) return 2 * layout.parallel_tiles() >= profile_.units ? 1 : 0;
    int bits = bits_for(analysis_.affordable_items(2)) + 1;
    while (bits > 0 && (std::ldexp(bytes, bits) > kKeptBytes ||
                        layout.parallel_tiles() < std::ldexp(profile_.units, bits))) {
      --bits;
    }
    return bits;
  }

  void lay_out_gpu_columns() {
    const int items = bits_for(analysis_.affordable_items(profile_.row_items));
    // Vectors leave fewer threads, which is no loss only if a long row can be shared out.
    const bool plenty =
        analysis_.volume(analysis_.parallel | axis_bit(row_)) > 16384.0 * profile_.units;
    const int vector = plenty ? std::min(bits_for(analysis_.vector_length(lead)), items) : 0;
    layout.add_bits(lead, unrolled, vector);
    layout.add_bits(lead, lane, layout.free_lanes());
    layout.add_bits(lead, warp, analysis_.warp_bits_for(4));

    RowBits bits;
    const int kept = kept_column_bits();
    layout.add_bits(lead, unrolled, kept);
    // Without vectors, a warp still reads long runs, whose ends waste little of their sectors.
    const auto streams = [&](const Access& access) {
      return (access.axes & axis_bit(row_)) != 0 && Analysis::is_contiguous(access, lead);
    };
    const bool widens = profile_.target == Target::cuda && plenty && vector == 0 && items == 5 &&
                        analysis_.typical(lead) >= 1024 &&
                        std::ranges::any_of(analysis_.accesses, streams);
    if (widens) {
      layout.add_bits(lead, unrolled, 2);
      resident_blocks = 1;
    }
    // A loop with a partial step has its body twice.
    const int is_whole = analysis_.range(row_).divisor % 8 == 0 ? 1 : 0;
    const int shared_rows = kept == 1 ? 2 : bits_for(analysis_.affordable_items(4)) + is_whole;
    bits.items = std::min(length_, kept > 0 ? shared_rows : items - (widens ? 2 : vector));
    // Such threads take many registers, which small blocks leave fewer of unused.
    const bool is_heavy = widens || (kept > 1 && layout.parallel_tiles() >= 4.0 * profile_.units);
    if (layout.parallel_tiles() >= 32.0 * profile_.units || length_ == bits.items) {
      layout.spread_bits(order_, lane, layout.free_lanes());
      layout.spread_bits(order_, warp, bits_for(profile_.row_warps) - layout.used_bits(warp));
    } else {
      bits.lanes = std::min(layout.free_lanes(), length_ - bits.items);
      bits.warps = std::min(analysis_.warp_bits_for(is_heavy ? 7 : 8) - layout.used_bits(warp),
                            length_ - bits.items - bits.lanes);
      bits.grid = split_bits(4.0 * profile_.units, bits.items + bits.lanes + bits.warps + 1);
    }
    place(bits);
  }

  /// A sum eliminates its 64 lanes last, so the digits below 64 are those that it is cheap to
  /// carry.
  void place_sum_lanes(RowBits& bits) {
    const int low = std::min(length_, bits_for(kSumLanes));
    const auto room = [&] { return low - bits_for(layout.span(row_)); };
    const auto fill = [&](VariableKind kind, int& count, int reserved) {
      const int taken = std::clamp(room() - reserved, 0, count);
      layout.add_bits(row_, kind, taken);
      count -= taken;
    };
    fill(lane, bits.lanes, 0);
    if (lead == row_) {
      if (has_narrow_warps() || bits.pairs_warps) fill(warp, bits.warps, 0);
      bits.items = std::max(bits.items, room());
    } else {
      const int reserved = std::max(bits.items - (length_ - low), 0);
      const int low_grid = std::clamp(room() - reserved - bits.warps, 0, bits.grid);
      layout.add(row_, grid, int64_t{1} << low_grid);
      bits.grid -= low_grid;
      fill(warp, bits.warps, reserved);
      layout.add_bits(row_, loop, room() - reserved);
    }
    fill(unrolled, bits.items, 0);
  }

  void place(RowBits bits) {
    const int in_block = bits.vector + bits.lanes + bits.items + bits.warps + bits.streams;
    bits.grid = std::max(bits.grid, length_ - in_block - analysis_.loop_bits());
    layout.add_bits(row_, unrolled, bits.vector);
    if (!analysis_.is_gpu() && lead == row_) {
      layout.add_simd_lanes(row_);
      bits.lanes = 0;
    }
    if (ordered_) {
      place_sum_lanes(bits);
      layout.add_bits(row_, unrolled, bits.items);
      layout.add_bits(row_, lane, bits.lanes);
    } else {
      layout.add_bits(row_, lane, bits.lanes);
      layout.add_bits(row_, unrolled, bits.items);
      bits.warps = layout.add_bits(row_, warp, bits.warps);
    }
    if (bits.streams != 0) {
      layout.add(row_, loop, int64_t{1} << bits.run);
      layout.add_bits(row_, unrolled, bits.streams);
    }
    // A tree's loop counts to a power of two, unless no digit lies above it.
    const int above = bits.warps + bits.cluster + bits.grid;
    const int looped = std::max(layout.remaining_bits(row_) - above, 0);
    layout.add(row_, bits.unrolls_rest ? unrolled : loop,
               above == 0 ? layout.remaining(row_) : int64_t{1} << looped);
    layout.add_bits(row_, warp, bits.warps);
    layout.add_bits(row_, cluster, bits.cluster);
    layout.add(row_, grid, int64_t{1} << layout.remaining_bits(row_));
  }

  const Analysis& analysis_;
  const Profile& profile_;
  AxisId row_;
  std::vector<AxisId> order_;
  int length_;  ///< Bits in the longest row.
  int sweeps_;  ///< Passes over the row, the one that writes it included.
  bool ordered_;
};

void store_rows(StageBuilder& builder) {
  Point point = builder.point();
  const int loops = builder.open_loops(builder.analysis.row, point);
  builder.store_outputs(point, OutputKind::after_folds);
  builder.close_loops(loops);
}

void provide(StageBuilder& builder, const std::vector<ExpressionId>& reductions,
             const std::vector<ValueId>& values) {
  for (size_t i = 0; i < values.size(); ++i)
    builder.provide(reductions[i], builder.point(), values[i]);
}

void generate_whole_rows(const Analysis& analysis, const RowLayout& plan,
                         const std::vector<std::vector<ExpressionId>>& passes, Kernel& kernel) {
  StageBuilder builder(analysis, kernel, plan.layout, plan.lead);
  builder.stage.resident_blocks = plan.resident_blocks;
  if (!plan.is_plain) pack_columns(builder, plan.lead);
  for (const std::vector<ExpressionId>& reductions : passes) {
    Fold fold(builder, reductions, builder.layout.digits[analysis.row]);
    fold.run(builder.point(), &reductions == passes.data());
    provide(builder, reductions, fold.finish());
  }
  builder.store_outputs(builder.point());
  if (writes_rows(analysis)) store_rows(builder);
  builder.commit();
}

/// Each pass is a stage in which all blocks fold their pieces, then one in which a block for each
/// row folds the pieces' results. Later stages read the finished values from scratch.
void generate_split_rows(const Analysis& analysis, const RowLayout& plan,
                         const std::vector<std::vector<ExpressionId>>& passes, Kernel& kernel) {
  Layout gathering = plan.layout;
  std::erase_if(gathering.digits[analysis.row],
                [](const Digit& digit) { return !is_hardware_bit(digit.kind); });
  std::vector<std::pair<ExpressionId, uint32_t>> finished;
  const auto start_stage = [&](const Layout& layout) {
    StageBuilder builder(analysis, kernel, layout, plan.lead);
    for (const auto& [reduction, region] : finished) {
      const Digits digits = parallel_digits(builder, reduction, Space::scratch);
      builder.provide(reduction, builder.point(), builder.read(region, reduction, cell_of(digits)));
    }
    return builder;
  };
  for (const std::vector<ExpressionId>& reductions : passes) {
    StageBuilder pieces = start_stage(plan.layout);
    if (!plan.is_plain) pack_columns(pieces, plan.lead);
    Fold first(pieces, reductions, pieces.layout.digits[analysis.row]);
    first.run(pieces.point(), &reductions == passes.data());
    const Fold::Parked parked = first.park();
    pieces.stage.resident_blocks = plan.resident_blocks;
    // Left to aim at occupancy, NVIDIA's assembler keeps few of a step's loads under way.
    if (passes.size() == 1 && plan.lead == analysis.row && analysis.profile.target == Target::cuda)
      pieces.stage.resident_blocks = 2;
    pieces.commit();

    StageBuilder rows = start_stage(gathering);
    Fold second(rows, reductions, rows.layout.digits[analysis.row]);
    second.resume(parked, rows.point());
    const std::vector<ValueId> values = second.finish();
    provide(rows, reductions, values);
    const bool is_last = &reductions == &passes.back();
    if (is_last) rows.store_outputs(rows.point());
    for (size_t i = 0; i < values.size() && (!is_last || writes_rows(analysis)); ++i) {
      const Digits digits = parallel_digits(rows, reductions[i], Space::scratch);
      const DType dtype = analysis.nest.expressions[reductions[i]].dtype;
      finished.emplace_back(reductions[i], rows.add_region(Space::scratch, dtype, digits));
      rows.write(finished.back().second, values[i], cell_of(digits));
    }
    rows.commit();
  }
  if (writes_rows(analysis)) {
    StageBuilder builder = start_stage(plan.layout);
    store_rows(builder);
    builder.commit();
  }
}

}  // namespace

void generate_row(const Analysis& analysis, bool plain, Kernel& kernel) {
  const std::vector<std::vector<ExpressionId>> passes = passes_of(analysis);
  const RowLayout plan(analysis, static_cast<int>(passes.size()) + (writes_rows(analysis) ? 1 : 0),
                       plain);
  const auto has = [&](VariableKind kind) {
    return std::ranges::count(plan.layout.digits[analysis.row], kind, &Digit::kind) != 0;
  };
  kernel.name = plan.lead == analysis.row ? "row" : "column";
  if (has(grid)) {
    kernel.name += "_split";
    generate_split_rows(analysis, plan, passes, kernel);
  } else {
    if (has(loop)) kernel.name += "_looped";
    if (has(cluster)) kernel.name += "_cluster";
    generate_whole_rows(analysis, plan, passes, kernel);
  }
}

}  // namespace samebits::scheduling
