#include "schedule/filling.h"

#include <algorithm>
#include <utility>

namespace samebits::scheduling {
namespace {

/// The longest run along the axis, up to `limit`, that all the loads behind the expression allow.
int64_t common_run(const Analysis& analysis, ExpressionId source, AxisId axis, int64_t limit) {
  std::vector<bool> is_needed(source + 1);
  is_needed[source] = true;
  for (ExpressionId id = source + 1; id-- > 0;) {
    const Expression& expression = analysis.nest.expressions[id];
    if (!is_needed[id]) continue;
    if (expression.kind == ExpressionKind::load && analysis.depends(id, axis))
      limit = analysis.run_length(analysis.access_of(id), axis, limit);
    for (const ExpressionId operand : expression.operands) {
      if (operand != kNone) is_needed[operand] = true;
    }
  }
  return analysis.reads_along(source, axis) ? limit : 1;
}

}  // namespace

Filling::Filling(StageBuilder& builder, ExpressionId dot, ExpressionId source, TileSide inner,
                 TileSide outer, int warp_bits)
    : builder_(builder), dot_(dot), source_(source), sides_{inner, outer} {
  constexpr int64_t kVectorBytes = 16;
  const Analysis& analysis = builder.analysis;
  const int64_t vector = kVectorBytes / analysis.element_bytes(source);
  const bool in_runs = is_plain_load() || analysis.profile.target == Target::cuda;
  const int64_t run = in_runs ? common_run(analysis, source, inner.axis, vector) : 1;
  Digits parts(bits_for(run));
  for (int bit = 0; bit < bits_for(analysis.profile.lanes); ++bit)
    parts.push_back({.kind = VariableKind::lane, .bit = bit});
  for (int bit = 0; bit < warp_bits; ++bit)
    parts.push_back({.kind = VariableKind::warp, .bit = bit});
  size_t next = 0;
  for (size_t side = 0; side < 2; ++side) {
    for (int64_t stride = 1; stride < sides_.at(side).span; stride *= 2) {
      Digit digit = next < parts.size() ? parts[next++] : Digit{};
      builder.declare(digit);
      add_term(within_.at(side), digit.variable, stride);
    }
  }
}

bool Filling::is_plain_load() const {
  const std::vector<Expression>& expressions = builder_.analysis.nest.expressions;
  return expressions[source_].kind == ExpressionKind::load &&
         expressions[source_].operands[0] == kNone &&
         builder_.analysis.depends(source_, expressions[dot_].axis);
}

Point Filling::within_tile_of(Point point) const {
  for (size_t side = 0; side < 2; ++side) {
    const auto [axis, span] = sides_.at(side);
    if (axis == kNone) continue;
    round_down(point[axis], span);
    for (const AffineTerm& term : within_.at(side).terms)
      add_term(point[axis], term.variable, term.coefficient);
  }
  return point;
}

void Filling::fill(uint32_t region, const Point& point, std::vector<Affine> cell) const {
  const AxisId depth = builder_.analysis.nest.expressions[dot_].axis;
  if (is_plain_load() && builder_.analysis.profile.async_copy) {
    Instruction copy = builder_.load(source_, point);
    const int64_t bytes =
        std::max<int64_t>(copy.count, 1) * builder_.analysis.element_bytes(source_);
    if (bytes >= 4 && (copy.count <= 1 || copy.axis == sides_[0].axis)) {
      copy.opcode = Opcode::copy;
      copy.slot = region;
      copy.mask |= axis_bit(depth);
      copy.variables = builder_.leaders(cell, Space::shared);
      copy.cell = std::move(cell);
      builder_.append(std::move(copy));
      return;
    }
  }
  // A ring counts as padded only if both its writes do, though the first may stay within the axis.
  const bool must_match = builder_.kernel.regions[region].ring && !is_plain_load() &&
                          builder_.is_in_range(depth, point[depth]);
  ValueId value = builder_.value(source_, point);
  value = must_match ? builder_.pad(value, dot_, point[depth])
                     : builder_.padded(value, source_, dot_, point);
  builder_.write(region, value, std::move(cell));
}

}  // namespace samebits::scheduling
