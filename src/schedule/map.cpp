#include <algorithm>
#include <ranges>

#include "schedule/builder.h"
#include "schedule/generators.h"

namespace samebits::scheduling {
namespace {

using enum VariableKind;

/// Each thread holds a square that is a vector along both axes, and so transposes in registers. A
/// warp's squares cover whole sectors of both arrays.
void lay_out_gpu_transpose(const Analysis& analysis, AxisId lead, AxisId cross, Layout& layout) {
  const std::vector<AxisId> order = analysis.parallel_order(lead);
  const int side = bits_for(analysis.affordable_items(16)) / 2;
  const int lead_vector = std::min(bits_for(analysis.vector_length(lead)), side + 1);
  const int cross_vector = std::min(bits_for(analysis.vector_length(cross)), side + 1);
  layout.add_bits(lead, unrolled, lead_vector);
  layout.add_bits(cross, unrolled, cross_vector);
  const int lanes = std::min(layout.free_lanes(), lead_vector == 0 ? 5 : 3);
  layout.add_bits(lead, lane, lanes);
  layout.add_bits(lead, warp, 3 - lanes);
  layout.add_bits(cross, lane, layout.free_lanes());
  layout.spread_bits(order, lane, layout.free_lanes());
  layout.add_bits(lead, unrolled, side - lead_vector);
  layout.add_bits(cross, unrolled, side - cross_vector);
  const int warps = analysis.warp_bits_for(8) - layout.used_bits(warp);
  layout.add_bits(cross, warp, warps - 1);
  layout.spread_bits(order, warp, analysis.warp_bits_for(8) - layout.used_bits(warp));
}

bool has_counted_loop(const Analysis& analysis) {
  return std::ranges::any_of(analysis.nest.expressions, [&](const Expression& each) {
    return each.kind == ExpressionKind::loop && analysis.step_count(each.axis) != kNone;
  });
}

/// Whether little arithmetic stands between huge arrays, in runs that fill the largest blocks.
bool is_pure_stream(const Analysis& analysis, AxisId lead) {
  const auto streams = [&](const Access& access) {
    return access.axes == analysis.parallel && access.gathered_axes == 0 &&
           Analysis::is_contiguous(access, lead);
  };
  return analysis.profile.target == Target::cuda && analysis.parallel == axis_bit(lead) &&
         analysis.typical(lead) >= 1 << 26 && analysis.steps == 0 &&
         analysis.vector_length(lead) == 4 && analysis.affordable_items(64) == 64 &&
         std::ranges::all_of(analysis.accesses, streams);
}

void lay_out_gpu(const Analysis& analysis, AxisId lead, Layout& layout) {
  const Profile& profile = analysis.profile;
  std::vector<AxisId> order = analysis.parallel_order(lead);
  const int64_t vector = analysis.vector_length(lead);
  // Without vectors, narrow elements put too few bytes under way unless a thread takes more.
  const auto is_narrow = [](const Access& access) { return access.element_bytes <= 2; };
  const bool takes_more = profile.target == Target::cuda && vector == 1 &&
                          std::ranges::all_of(analysis.accesses, is_narrow);
  const int64_t wanted = int64_t{profile.map_items} * (takes_more ? 4 : 1);
  int items = bits_for(analysis.affordable_items(std::max(wanted, vector)));
  items -= std::min(items, bits_for(vector));
  layout.add_bits(lead, unrolled, bits_for(analysis.affordable_items(vector)));
  layout.spread_bits(order, lane, layout.free_lanes());
  // Where alignment allows no vectors, a thread still takes four elements of one line.
  for (int bits = bits_for(vector); bits < 2 && items > 0; ++bits, --items) {
    if (layout.remaining(lead) < 8 || layout.parallel_tiles() < 64.0 * profile.units) break;
    layout.add_bits(lead, unrolled, 1);
  }
  // DRAM is a little faster where blocks move on through memory in few, long runs.
  if (is_pure_stream(analysis, lead) && analysis.knobs == Knobs{}) {
    layout.add_bits(lead, warp, analysis.warp_bits_for(10));
    return;
  }
  // A block lasts as long as its longest loop, so it is small, and keeps to one row.
  if (profile.target == Target::cuda && has_counted_loop(analysis) && order.size() > 1 &&
      layout.remaining(lead) > 1) {
    layout.add_bits(lead, warp, 1);
  } else {
    layout.spread_bits(order, warp, bits_for(profile.map_warps));
  }
  // Items on the second axis share whatever is broadcast along it.
  if (order.size() > 1) std::swap(order[0], order[1]);
  for (; items > 0 && layout.parallel_tiles() >= 16.0 * profile.units; --items) {
    layout.spread_bits(order, unrolled, 1);
  }
}

void lay_out_cpu(const Analysis& analysis, AxisId lead, AxisId cross, Layout& layout) {
  constexpr int64_t kTaskVectors = 256;
  constexpr int64_t kTransposedSide = 128;
  constexpr int64_t kManyRows = 2048;
  layout.add_simd_lanes(lead);
  if (cross != kNone) {
    layout.add_bits(cross, unrolled, bits_for(analysis.affordable_items(analysis.profile.lanes)));
    for (const AxisId axis : {lead, cross}) {
      layout.add(axis, loop, std::min(layout.remaining(axis), kTransposedSide / layout.span(axis)));
    }
    return;
  }
  const int64_t items = analysis.affordable_items(analysis.profile.map_items);
  for (int64_t count = 1; count < items && layout.remaining(lead) >= 8; count *= 2) {
    layout.add_bits(lead, unrolled, 1);
  }
  // The short rows of a table miss the cache one by one, unless their places are known in advance.
  const auto gathers_rows = [&](const Access& access) {
    return access.gathered_axes != 0 && Analysis::is_contiguous(access, lead);
  };
  const std::vector<AxisId> order = analysis.parallel_order(lead);
  if (order.size() > 1 && analysis.typical(order[1]) >= kManyRows && analysis.steps == 0 &&
      layout.remaining(lead) <= 2 && std::ranges::any_of(analysis.accesses, gathers_rows))
    layout.add_bits(order[1], unrolled, bits_for(analysis.affordable_items(16)) + 1);
  const auto steps =
      static_cast<int64_t>(std::min<double>(analysis.volume(analysis.steps), kTaskVectors));
  int64_t iterations = std::max<int64_t>(kTaskVectors / items / steps, 1);
  for (const AxisId axis : analysis.parallel_order(lead)) {
    const int64_t count = std::min(layout.remaining(axis), iterations);
    layout.add(axis, loop, count);
    iterations /= count;
  }
}

}  // namespace

void generate_map(const Analysis& analysis, bool plain, Kernel& kernel) {
  const AxisId lead = analysis.lead_axis(analysis.parallel);
  const bool is_long =
      analysis.profile.target == Target::webgpu && analysis.affordable_items(4) < 4;
  const AxisId cross = plain || analysis.steps != 0 || is_long ? kNone : analysis.cross_axis(lead);
  Layout layout(analysis);
  if (plain) {
    layout.add_simd_lanes(lead);
  } else if (!analysis.is_gpu()) {
    lay_out_cpu(analysis, lead, cross, layout);
  } else if (cross != kNone) {
    lay_out_gpu_transpose(analysis, lead, cross, layout);
  } else {
    lay_out_gpu(analysis, lead, layout);
  }
  layout.add_grid();
  kernel.name = cross == kNone ? "map" : "map_transposed";

  // Blocks go across a few long rows, so that what those share is still in cache.
  const std::vector<AxisId> order = analysis.parallel_order(lead);
  const bool goes_across = analysis.is_gpu() && order.size() > 1 &&
                           analysis.typical(lead) >= (1 << 20) && analysis.typical(order[1]) <= 64;
  StageBuilder builder(analysis, kernel, layout, order[goes_across ? 1 : 0]);
  // Left to aim at occupancy, NVIDIA's assembler makes a long step's gathers wait for each other.
  constexpr size_t kFewAccesses = 16;
  if (has_counted_loop(analysis) && analysis.accesses.size() > kFewAccesses)
    builder.stage.resident_blocks = 1;
  Point point = builder.point();
  int loops = 0;
  for (const AxisId axis : std::views::reverse(order)) loops += builder.open_loops(axis, point);
  builder.store_outputs(point);
  builder.close_loops(loops);
  builder.commit();
}

}  // namespace samebits::scheduling
