#include "prove/hints.h"

#include <bit>
#include <ranges>

namespace samebits::proving {
namespace {

using namespace smt;

Term digit_of(Term number, int64_t step, int64_t extent) {
  const Term above = number / like(number, step);
  const Term base = like(number, extent);
  if (above->most < base->least) return above;
  return resize(resize(above - (above / base * base), std::bit_width(base->least)), number->sort);
}

}  // namespace

Hints::Hints(const Kernel& kernel, uint32_t output) : stage_(kernel.stages[0]) {
  int64_t blocks = 1;
  for (const Instruction& each : std::views::reverse(stage_.instructions)) {
    if (each.opcode == Opcode::store && each.slot == output) point_ = each.coordinates;
    if (each.opcode != Opcode::grid) continue;
    digits_.push_back({each.variable, blocks, grid_count(kernel.nest, stage_, each, {}), true});
    blocks *= digits_.back().extent;
  }
  for (VariableId id = 0; id < stage_.variables.size(); ++id) {
    const auto [kind, extent, bit] = stage_.variables[id];
    if (kind == VariableKind::lane) digits_.push_back({id, 1 << bit, extent, false});
    if (kind == VariableKind::warp)
      digits_.push_back({id, geometry(stage_, VariableKind::lane) << bit, extent, false});
  }
}

std::array<Term, 2> Hints::writer_of(const Coordinates& point) const {
  std::vector<Term> values(stage_.variables.size(), constant(0, 64));
  for (AxisId axis = 0; axis < point.size(); ++axis) {
    for (const auto& [id, coefficient] : point_[axis].terms) {
      values[id] = digit_of(point[axis], coefficient, stage_.variables[id].extent);
    }
  }
  std::array numbers{constant(0, 32), constant(0, 32)};
  for (const Digit& digit : digits_) {
    Term& number = numbers.at(digit.is_of_block ? 0 : 1);
    number = number + (resize(values[digit.variable], 32) * constant(digit.step, 32));
  }
  return numbers;
}

std::vector<Coordinates> Hints::points_of(Term block, Term thread) const {
  std::vector<Term> values(stage_.variables.size());
  for (const Digit& digit : digits_) {
    values[digit.variable] =
        resize(digit_of(digit.is_of_block ? block : thread, digit.step, digit.extent), 64);
  }
  std::vector<Coordinates> points{Coordinates(point_.size(), constant(0, 64))};
  for (AxisId axis = 0; axis < point_.size(); ++axis) {
    for (const auto& [id, coefficient] : point_[axis].terms) {
      std::vector<Coordinates> more;
      for (int64_t value = 0; value < (values[id] ? 1 : stage_.variables[id].extent); ++value) {
        for (const Coordinates& point : points) {
          more.emplace_back(point)[axis] =
              point[axis] +
              ((values[id] ? values[id] : constant(value, 64)) * constant(coefficient, 64));
        }
      }
      points = std::move(more);
    }
  }
  return points;
}

}  // namespace samebits::proving
