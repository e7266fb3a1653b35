#include "schedule/cpu_width.h"

#include <algorithm>

#include "schedule/analysis.h"

namespace samebits::scheduling {
namespace {

/// How far the upper half of the lanes lies beyond the lower half.
int64_t step_to_upper_lanes(const Stage& stage, const Affine& coordinate) {
  for (const auto [id, coefficient] : coordinate.terms) {
    const Variable& variable = stage.variables[id];
    if (variable.kind == VariableKind::lane && 1 << variable.bit == kLeastCpuLanes)
      return coefficient;
  }
  return 0;
}

/// Whether the access streams a large array, in rows that are about a multiple of a page apart.
bool collides(const Analysis& analysis, const Access& access, AxisId axis) {
  constexpr int64_t kWayBytes = 4096;
  const double elements = analysis.volume(access.axes);
  const bool is_streamed = elements * static_cast<double>(access.element_bytes) > kLastLevelBytes &&
                           elements >= analysis.volume(analysis.parallel | axis_bit(analysis.row));
  return is_streamed && std::ranges::any_of(access.offset->terms, [&](const FormulaTerm& term) {
           const int64_t bytes = term.coefficient.value * access.element_bytes;
           return term.kind == AtomKind::axis && term.id == axis &&
                  term.coefficient.is_constant() && bytes > kWayBytes / 2 &&
                  (bytes + 16) % kWayBytes <= 32;
         });
}

}  // namespace

bool suits_half_vectors(const Kernel& kernel, const Profile& profile) {
  constexpr double kLittleWork = 1 << 14;
  if (profile.target != Target::cpu || profile.lanes == kLeastCpuLanes) return false;
  const Analysis analysis(kernel.nest, profile);
  const bool has_row = analysis.row != kNone;
  if (analysis.paired != 0 ||
      analysis.volume(analysis.parallel | (has_row ? axis_bit(analysis.row) : 0)) < kLittleWork)
    return false;
  const Stage& stage = kernel.stages[0];
  bool has_idle = false;
  bool has_busy = false;
  for (const Instruction& load : stage.instructions) {
    for (AxisId axis = 0; load.opcode == Opcode::load && axis < load.coordinates.size(); ++axis) {
      const int64_t step = step_to_upper_lanes(stage, load.coordinates[axis]);
      if (step == 0) continue;
      if (has_row && axis != analysis.row &&
          collides(analysis, analysis.access_of(load.expression), axis))
        return true;
      (step >= analysis.most(axis) ? has_idle : has_busy) = true;
    }
  }
  return has_idle && !has_busy;
}

}  // namespace samebits::scheduling
