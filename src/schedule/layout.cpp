#include "schedule/layout.h"

#include <algorithm>

#include "algebra/index.h"

namespace samebits::scheduling {

using algebra::ceil_quotient;

int64_t Layout::span(AxisId axis) const {
  return digits[axis].empty() ? 1 : digits[axis].back().stride * digits[axis].back().extent;
}

int64_t Layout::in_block(AxisId axis) const {
  int64_t count = 1;
  for (const Digit& digit : digits[axis])
    count *= digit.kind == VariableKind::grid ? 1 : digit.extent;
  return count;
}

int64_t Layout::remaining(AxisId axis) const {
  return ceil_quotient(analysis_->most(axis), span(axis));
}

double Layout::parallel_tiles() const {
  double tiles = 1;
  for (const AxisId axis : analysis_->parallel_order(kNone)) {
    tiles *= static_cast<double>(ceil_quotient(analysis_->typical(axis), span(axis)));
  }
  return tiles;
}

int Layout::used_bits(VariableKind kind) const {
  int count = 0;
  for (const Digits& axis : digits) {
    for (const Digit& digit : axis) {
      if (digit.kind == kind) count = std::max(count, digit.bit + 1);
    }
  }
  return count;
}

void Layout::add(AxisId axis, VariableKind kind, int64_t extent) {
  if (extent > 1) digits[axis].push_back({kind, extent, span(axis)});
}

void Layout::add_bit(AxisId axis, VariableKind kind) {
  digits[axis].push_back({kind, 2, span(axis), is_hardware_bit(kind) ? used_bits(kind) : 0});
}

void Layout::add_digits(AxisId axis, std::span<const Variable> bits) {
  for (const Variable& bit : bits) digits[axis].push_back({bit.kind, 2, span(axis), bit.bit});
}

int Layout::add_bits(AxisId axis, VariableKind kind, int count) {
  for (; count > 0 && remaining(axis) > 1; --count) add_bit(axis, kind);
  return std::max(count, 0);
}

int Layout::spread_bits(std::span<const AxisId> axes, VariableKind kind, int count) {
  constexpr double kLittlePadding = 1.126;
  constexpr int64_t kShortestRun = 8;  // Lanes that share a sector of memory stay together.
  for (; count > 0; --count) {
    AxisId best = kNone;
    double least = 0;
    for (const AxisId axis : axes) {
      if (remaining(axis) == 1) continue;
      const int64_t extent = analysis_->typical(axis);
      const int64_t doubled = 2 * span(axis);
      const double padding = static_cast<double>(ceil_quotient(extent, doubled) * doubled) /
                             static_cast<double>(extent);
      // Lanes that finish a row pad it no further than the grid would.
      const bool good =
          padding <= kLittlePadding ||
          (kind == VariableKind::lane && (doubled <= kShortestRun || doubled >= extent));
      if (good || best == kNone || padding < least) {
        best = axis;
        least = padding;
      }
      if (good) break;
    }
    if (best == kNone) break;
    add_bit(best, kind);
  }
  return std::max(count, 0);
}

void Layout::add_simd_lanes(AxisId axis) {
  while (free_lanes() > 0) add_bit(axis, VariableKind::lane);
}

void Layout::add_grid() {
  for (const AxisId axis : analysis_->parallel_order(kNone)) {
    add(axis, VariableKind::grid, remaining(axis));
  }
}

void add_term(Affine& affine, VariableId variable, int64_t coefficient) {
  const auto place = std::ranges::lower_bound(affine.terms, variable, {}, &AffineTerm::variable);
  affine.terms.insert(place, {variable, coefficient});
}

Affine part_within(const Affine& coordinate, const Digit& digit) {
  Affine part;
  for (const AffineTerm& term : coordinate.terms) {
    if (term.coefficient >= digit.stride && term.coefficient < digit.stride * digit.extent) {
      part.terms.push_back({term.variable, term.coefficient / digit.stride});
    }
  }
  return part;
}

void round_down(Affine& coordinate, int64_t span) {
  std::erase_if(coordinate.terms, [&](const AffineTerm& term) { return term.coefficient < span; });
}

Affine coordinate_of(const Digits& digits) {
  Affine coordinate;
  for (const Digit& digit : digits) {
    if (digit.variable != kNone) add_term(coordinate, digit.variable, digit.stride);
  }
  return coordinate;
}

}  // namespace samebits::scheduling
