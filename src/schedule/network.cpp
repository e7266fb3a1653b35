#include <algorithm>
#include <bit>

#include "schedule/builder.h"
#include "schedule/generators.h"

namespace samebits::scheduling {
namespace {

/// Lanes go to the axes with the shortest strides, but enough of them to paired axes that the
/// others of those fit in registers.
Layout lay_out(const Analysis& analysis, bool plain) {
  constexpr int kRegisterBits = 4;
  Layout layout(analysis);
  int reserved = std::clamp(std::popcount(analysis.paired) - kRegisterBits, 0, layout.free_lanes());
  for (const AxisId axis : analysis.by_stride(analysis.parallel | analysis.paired, kNone)) {
    if ((analysis.paired & axis_bit(axis)) == 0) {
      layout.add_bits(axis, VariableKind::lane, layout.free_lanes() - reserved);
      continue;
    }
    layout.add_bits(axis, layout.free_lanes() > 0 ? VariableKind::lane : VariableKind::unrolled, 1);
    reserved = std::max(reserved - 1, 0);
  }
  if (!plain) {
    layout.spread_bits(analysis.parallel_order(kNone), VariableKind::warp,
                       bits_for(analysis.profile.map_warps));
  }
  layout.add_grid();
  return layout;
}

}  // namespace

void generate_network(const Analysis& analysis, bool plain, Kernel& kernel) {
  kernel.name = "network";
  StageBuilder builder(analysis, kernel, lay_out(analysis, plain), kNone);
  for (ExpressionId id = 0; id < analysis.nest.expressions.size(); ++id) {
    const Expression& fold = analysis.nest.expressions[id];
    if (fold.kind != ExpressionKind::reduce) continue;
    builder.recipes[id] = [&builder, &fold, id](const Point& point) {
      const ExpressionId operand = fold.operands[0];
      const ValueId pair = builder.padded(builder.value(operand, point), operand, id, point);
      return builder.finish(builder.reduce(pair, id, point[fold.axis].terms[0].variable), id);
    };
  }
  builder.store_outputs(builder.point());
  builder.commit();
}

}  // namespace samebits::scheduling
