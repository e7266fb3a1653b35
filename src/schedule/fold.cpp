#include "schedule/fold.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <ranges>

#include "algebra/index.h"
#include "graph/orders.h"

namespace samebits::scheduling {
namespace {

constexpr int kMaxRegisterBits = 4;

bool is_in_warp(const Digit& digit) {
  return digit.kind == VariableKind::unrolled || digit.kind == VariableKind::loop ||
         digit.kind == VariableKind::lane;
}

/// Whether the digit differs between the writers of one region.
bool is_within(const Digit& digit, Space space) {
  if (digit.kind == VariableKind::grid) return space == Space::scratch;
  return digit.kind != VariableKind::cluster || space != Space::shared;
}

int cost_rank(VariableKind kind) {
  switch (kind) {
    case VariableKind::unrolled: return 0;
    case VariableKind::loop: return 1;
    case VariableKind::lane: return 2;
    case VariableKind::warp: return 3;
    case VariableKind::cluster: return 4;
    case VariableKind::grid: break;
  }
  return 5;
}

Digits of_kind(const Digits& digits, VariableKind kind) {
  Digits found;
  std::ranges::copy_if(digits, std::back_inserter(found),
                       [&](const Digit& digit) { return digit.kind == kind; });
  return found;
}

}  // namespace

bool any_ordered(const Nest& nest, const std::vector<ExpressionId>& reductions) {
  return std::ranges::any_of(reductions, [&](ExpressionId id) {
    return is_ordered(nest.expressions[id].operation, nest.expressions[id].dtype);
  });
}

Digits parallel_digits(const StageBuilder& builder, ExpressionId expression, Space space) {
  Digits digits;
  for (const AxisId axis : builder.analysis.parallel_order(kNone)) {
    if (!builder.analysis.depends(expression, axis)) continue;
    std::ranges::copy_if(builder.layout.digits[axis], std::back_inserter(digits),
                         [&](const Digit& digit) { return is_within(digit, space); });
  }
  return digits;
}

Fold::Fold(StageBuilder& builder, std::vector<ExpressionId> reductions, Digits digits)
    : builder_(builder),
      reductions_(std::move(reductions)),
      axis_(builder.analysis.nest.expressions[reductions_[0]].axis),
      ordered_(any_ordered(builder.analysis.nest, reductions_)),
      digits_(std::move(digits)),
      lanes_(of_kind(digits_, VariableKind::lane)),
      warps_(of_kind(digits_, VariableKind::warp)) {
  sort(digits_);
}

void Fold::sort(Digits& digits) const {
  std::ranges::sort(digits, {}, [&](const Digit& digit) -> std::pair<int, int64_t> {
    if (!ordered_) return {cost_rank(digit.kind), digit.stride};
    return digit.stride >= kSumLanes ? std::pair(0, digit.stride) : std::pair(1, -digit.stride);
  });
}

void Fold::run(const Point& point, bool stores) {
  eliminate(point, [&](const Point& leaf) {
    std::vector<ValueId> values;
    for (const ExpressionId reduction : reductions_) {
      const ExpressionId operand = builder_.analysis.nest.expressions[reduction].operands[0];
      values.push_back(builder_.padded(builder_.value(operand, leaf), operand, reduction, leaf));
    }
    if (stores) builder_.store_outputs(leaf, OutputKind::before_folds);
    return values;
  });
}

void Fold::resume(const Parked& parked, const Point& point) {
  digits_.clear();
  reassign(parked, Space::scratch);
  eliminate(point, [&](const Point& leaf) { return read(parked, Space::scratch, leaf); });
}

void Fold::eliminate(const Point& point, const Leaves& leaves) {
  Point start = point;
  start[axis_] = coordinate_of(digits_);
  const auto count = std::ranges::find_if_not(digits_, is_in_warp) - digits_.begin();
  values_ = fold_first(count, start, leaves);
  digits_.erase(digits_.begin(), digits_.begin() + count);
  if (digits_.empty() || digits_[0].kind == VariableKind::grid) return;

  const Space space = digits_[0].kind == VariableKind::warp ? Space::shared : Space::cluster;
  const Parked parked = park(space);
  builder_.barrier(space);
  std::erase_if(digits_, [&](const Digit& digit) { return is_within(digit, space); });
  reassign(parked, space);
  eliminate(point, [&](const Point& leaf) { return read(parked, space, leaf); });
}

std::vector<ValueId> Fold::fold_first(size_t count, Point point, const Leaves& leaves) {
  if (count == 0) return leaves(point);
  const Digit digit = digits_[count - 1];
  if (digit.kind != VariableKind::loop) {
    std::vector<ValueId> values = fold_first(count - 1, std::move(point), leaves);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = builder_.reduce(values[i], reductions_[i], digit.variable);
    }
    return values;
  }
  std::vector<ValueId> results;
  for (const ExpressionId reduction : reductions_) {
    Instruction accumulator = builder_.for_fold(Opcode::accumulator, reduction);
    const bool tree = is_ordered(accumulator.operation, accumulator.dtype) && digit.extent > 2;
    accumulator.order = tree ? FoldOrder::tree : FoldOrder::chain;
    results.push_back(builder_.append(std::move(accumulator)));
  }
  builder_.open_loop(axis_, digit, point[axis_]);
  const std::vector<ValueId> values = fold_first(count - 1, std::move(point), leaves);
  for (size_t i = 0; i < values.size(); ++i) {
    builder_.append(
        builder_.for_fold(Opcode::accumulate, reductions_[i], {results[i], values[i], kNone}));
  }
  builder_.close_loops();
  for (size_t i = 0; i < values.size(); ++i) {
    results[i] = builder_.append(
        builder_.for_fold(Opcode::total, reductions_[i], {results[i], kNone, kNone}));
  }
  return results;
}

Digits Fold::cell_digits(ExpressionId reduction, const Parked& parked, Space space) const {
  Digits digits = parallel_digits(builder_, reduction, space);
  digits.insert(parked.lead ? digits.begin() : digits.end(), parked.digits.begin(),
                parked.digits.end());
  return digits;
}

Fold::Parked Fold::park(Space space) {
  // Whichever digits hold the lowest lane come first, so that lanes touch neighbouring cells.
  Parked parked{.lead = !lanes_.empty() && lanes_[0].bit == 0};
  std::ranges::copy_if(digits_, std::back_inserter(parked.digits),
                       [&](const Digit& digit) { return is_within(digit, space); });
  std::ranges::sort(parked.digits, {}, &Digit::stride);
  for (size_t i = 0; i < values_.size(); ++i) {
    const Digits digits = cell_digits(reductions_[i], parked, space);
    const DType dtype = builder_.analysis.nest.expressions[reductions_[i]].dtype;
    parked.regions.push_back(builder_.add_region(space, dtype, digits));
    builder_.write(parked.regions.back(), values_[i], cell_of(digits));
  }
  return parked;
}

/// The parked digits, bit by bit, go to registers, loops, lanes and warps, in their order of
/// elimination. Warps take part only where registers alone would not do, since they need another
/// exchange.
void Fold::reassign(const Parked& parked, Space space) {
  Digits bits;
  for (const Digit& digit : parked.digits) {
    for (int bit = 0; bit < bits_for(digit.extent); ++bit) {
      bits.push_back({.stride = digit.stride << bit});
    }
  }
  sort(bits);
  if (!ordered_) std::ranges::reverse(bits);

  size_t free = bits.size();
  const auto give_last = [&](const Digits& hardware, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const int64_t stride = bits[--free].stride;
      bits[free] = hardware[i];
      bits[free].stride = stride;
    }
  };
  const size_t lanes = std::min(lanes_.size(), free);
  const size_t spare = free - lanes;
  const size_t warps = spare <= kMaxRegisterBits ? 0 : std::min(warps_.size(), spare - 2);
  if (space == Space::scratch)
    give_last(lanes_, lanes);  // Global memory wants them on low strides.
  give_last(warps_, warps);
  if (space != Space::scratch) give_last(lanes_, lanes);

  if (!ordered_) std::reverse(bits.begin(), bits.begin() + free);
  for (size_t i = 0; i < bits.size(); ++i) {
    Digit& bit = bits[i];
    if (i < free && (i < kMaxRegisterBits || space != Space::scratch)) {
      builder_.declare(bit);
    } else if (i < free) {
      Digit& last = digits_.back();
      if (last.kind == VariableKind::loop && last.stride * last.extent == bit.stride) {
        last.extent *= 2;
        continue;
      }
      bit.kind = VariableKind::loop;
    }
    digits_.push_back(bit);
  }
  sort(digits_);
}

std::vector<ValueId> Fold::read(const Parked& parked, Space space, const Point& point) {
  std::vector<ValueId> values;
  for (size_t i = 0; i < reductions_.size(); ++i) {
    Parked folded = parked;
    for (Digit& digit : folded.digits) digit.variable = kNone;
    const Digits digits = cell_digits(reductions_[i], folded, space);
    std::vector<Affine> cell = cell_of(digits);
    for (size_t dimension = 0; dimension < digits.size(); ++dimension) {
      if (digits[dimension].variable != kNone) continue;
      cell[dimension] = part_within(point[axis_], digits[dimension]);
    }
    const ValueId value = builder_.read(parked.regions[i], reductions_[i], std::move(cell));
    // Blocks past the end of the axis never ran, so their cells hold nothing.
    const bool gaps = space == Space::scratch && !builder_.is_in_range(axis_, point[axis_]);
    values.push_back(gaps ? builder_.pad(value, reductions_[i], point[axis_]) : value);
  }
  return values;
}

std::vector<ValueId> Fold::finish() {
  for (size_t i = 0; i < values_.size(); ++i)
    values_[i] = builder_.finish(values_[i], reductions_[i]);
  return values_;
}

ValueId fold_inner_axis(StageBuilder& builder, ExpressionId reduction, const Point& point) {
  const AxisId axis = builder.analysis.nest.expressions[reduction].axis;
  Digits& digits = builder.layout.digits[axis];
  if (digits.empty()) {
    // What does not fit in registers becomes loops of two over the bits that a sum eliminates last,
    // but for those of a vector.
    const int bits = builder.layout.remaining_bits(axis);
    const int looped = std::max(bits - kUnrolledInnerBits, 0);
    const int vector = looped > 0 ? std::min(bits_for(builder.analysis.vector_length(axis)), 2) : 0;
    builder.layout.add_bits(axis, VariableKind::unrolled, vector);
    builder.layout.add_bits(axis, VariableKind::loop, looped);
    builder.layout.add_bits(axis, VariableKind::unrolled, bits - looped - vector);
    for (Digit& digit : digits) {
      if (digit.kind == VariableKind::unrolled) builder.declare(digit);
    }
  }
  Fold fold(builder, {reduction}, digits);
  fold.run(point);
  return fold.finish()[0];
}

}  // namespace samebits::scheduling
