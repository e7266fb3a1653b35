#pragma once

#include <bit>
#include <vector>

#include "tile/nest.h"

namespace samebits::checker {

/// Shows that the Nest keeps the rules of nest.h on references, operands and dtypes, so that the
/// rest of the checker may follow its numbers. Returns the axes that each expression depends on.
std::vector<AxisSet> check_nest_form(const Nest& nest);

inline bool is_dtype(DType dtype) { return dtype <= DType::float64; }

inline bool is_fold(Operation operation) {
  return operation == Operation::add || operation == Operation::multiply ||
         operation == Operation::minimum || operation == Operation::maximum;
}

/// What joins two partial results of a fold.
inline Operation fold_operation(const Expression& fold) {
  return fold.kind >= ExpressionKind::dot ? Operation::add : fold.operation;
}

inline bool contains(AxisSet axes, AxisId axis) { return (axes & axis_bit(axis)) != 0; }

inline bool are_axes(const Nest& nest, AxisSet axes) {
  return static_cast<size_t>(std::bit_width(axes)) <= nest.axes.size();
}

template <typename Visit>
void for_each_axis(AxisSet axes, const Visit& visit) {
  for (; axes != 0; axes &= axes - 1) visit(static_cast<AxisId>(std::countr_zero(axes)));
}

}  // namespace samebits::checker
