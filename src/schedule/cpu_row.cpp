/// The tiles with which a CPU folds rows and columns.
#include <algorithm>
#include <bit>

#include "graph/orders.h"
#include "schedule/fold.h"
#include "schedule/row.h"
#include "schedule/stash.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

double elements_of(const Analysis& analysis) {
  return analysis.volume(analysis.parallel | axis_bit(analysis.row));
}

/// From so many elements on, an array is taken to come from main memory.
constexpr double kUncached = 1 << 21;

RowBits row_tile(const Analysis& analysis, int sweeps, Layout& layout) {
  const int length = layout.remaining_bits(analysis.row);
  const int lanes = layout.free_lanes();
  const bool is_sum = any_ordered(analysis.nest, analysis.row_folds());
  // A core reads four runs of main memory side by side faster than one, if each is long: four
  // rows, or else four parts of one.
  if (sweeps == 1 && length >= 12 && elements_of(analysis) > kUncached &&
      analysis.affordable_items(16) == 16) {
    const AxisId rows = analysis.parallel_order(kNone)[0];
    const int items = is_sum ? 7 - lanes : 3;
    if (length > 21) {
      // Each run of a sum goes through the tree of its loop, which the widest vectors wait for.
      const bool is_wide = is_sum && lanes > 3;
      const int own = is_wide ? 5 : items;
      return {.lanes = lanes, .items = own, .streams = is_wide ? 1 : 2, .run = 16 - lanes - own};
    }
    if (analysis.typical(rows) >= 16 && (is_sum || length >= 14)) {
      layout.add_bits(rows, unrolled, 2);
      return {.lanes = lanes, .items = items};
    }
  }
  // Each tile of a long sum goes through the tree of its loop, so larger ones save time.
  const int64_t items = is_sum && length >= lanes + 9 ? 32 : analysis.profile.row_items;
  return {.lanes = lanes, .items = bits_for(analysis.affordable_items(items))};
}

/// Memory streams well only in long runs, and a sum takes rows that are 64 apart. So a tile of a
/// large array is wider than the registers hold, and runs on into the next rows if it is narrow.
RowBits column_tile(const Analysis& analysis, AxisId lead, Layout& layout) {
  const int length = layout.remaining_bits(analysis.row);
  layout.add_simd_lanes(lead);
  const int items = bits_for(analysis.affordable_items(16));
  if (transposes_rows(analysis)) return {.items = length};
  if (analysis.vector_length(lead) == 1) return {.items = std::min(length, items)};
  const bool is_large = elements_of(analysis) > (1 << 18);
  // A few rows in the cache would spend their time on adding up such wide tiles.
  const int narrowing = elements_of(analysis) > kUncached ? 1 : (length > 8 ? 2 : 4);
  const int wide = (2 * bits_for(analysis.affordable_items(32))) - narrowing;
  const int all = is_large && length > 3 ? std::max({items, wide, 3}) : items;
  RowBits bits{.items = std::min(length, all > items ? std::clamp(all - 3, 1, 3) : all / 2)};
  // The rows of a tall tile may lie past the end of an axis that is only loosely known.
  if (4 * analysis.range(analysis.row).least < analysis.most(analysis.row))
    bits.items = std::min(bits.items, 2);
  const int spare = layout.add_bits(lead, unrolled, all - bits.items);
  if (is_large) bits.vector = std::min(spare, length - bits.items);
  // A sum's runs would share pages here, which is slower than reading a single one.
  constexpr int64_t kPageWords = 1024;
  if (bits.vector >= bits_for(kSumLanes) && 2 * kSumLanes * analysis.typical(lead) <= kPageWords &&
      any_ordered(analysis.nest, analysis.row_folds()))
    bits.items = 0;
  return bits;
}

}  // namespace

bool transposes_rows(const Analysis& analysis) {
  constexpr int64_t kMostTransposed = 32;
  if (analysis.is_gpu() || elements_of(analysis) < (1 << 16) ||
      analysis.most(analysis.row) > kMostTransposed || analysis.affordable_items(4) < 4)
    return false;
  const AxisId lead = analysis.lead_axis(analysis.parallel);
  const auto is_row_of_words = [&](const Access& access) {
    return (access.axes & axis_bit(analysis.row)) == 0 || (access.axes & axis_bit(lead)) == 0 ||
           (access.element_bytes == 4 && Analysis::is_contiguous(access, analysis.row) &&
            access.gathered_axes == 0 && (access.guard == nullptr || access.guard->empty()));
  };
  return analysis.range(analysis.row).least >= 4 && analysis.nest.quotients.empty() &&
         analysis.typical(lead) >= 4 * int64_t{analysis.profile.lanes} &&
         std::ranges::all_of(analysis.accesses, is_row_of_words);
}

RowBits lay_out_cpu_tile(const Analysis& analysis, AxisId lead, int sweeps, Layout& layout) {
  return lead == analysis.row ? row_tile(analysis, sweeps, layout)
                              : column_tile(analysis, lead, layout);
}

void pack_columns(StageBuilder& builder, AxisId lead) {
  constexpr int64_t kLeastRows = 4;
  constexpr size_t kMostRegions = 8;  // The checker limits a kernel's regions and variables.
  const Analysis& analysis = builder.analysis;
  if (analysis.is_gpu() || lead == analysis.row || analysis.typical(analysis.row) < kLeastRows)
    return;
  const int64_t columns = builder.layout.in_block(lead);
  int64_t room = analysis.profile.shared_bytes / 4;
  const std::vector<Expression>& expressions = analysis.nest.expressions;
  for (ExpressionId user = 0; user < expressions.size(); ++user) {
    for (const ExpressionId id : expressions[user].operands) {
      if (id == kNone || !analysis.depends(user, analysis.row) || !analysis.depends(id, lead) ||
          builder.recipes.contains(id))
        continue;
      const AxisSet others = analysis.dependencies[id] & ~analysis.parallel;
      if (!std::has_single_bit(others) || (others & (axis_bit(analysis.row) | analysis.steps)) != 0)
        continue;
      const AxisId inner = std::countr_zero(others);
      const int bits = bits_for(analysis.most(inner));
      const int64_t bytes = (columns * analysis.element_bytes(id)) << bits;
      if (bits <= kUnrolledInnerBits || bytes > room ||
          builder.kernel.regions.size() >= kMostRegions)
        continue;
      room -= bytes;
      Layout layout(analysis);
      layout.add_bits(inner, unrolled, 2);
      layout.add(inner, loop, int64_t{1} << (bits - 2));
      stash(builder, id, builder.point(), lead, inner, layout.digits[inner]);
    }
  }
}

}  // namespace samebits::scheduling
