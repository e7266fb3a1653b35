#include "ops/linear.h"

#include <algorithm>
#include <cstdlib>

#include "graph/store.h"
#include "ops/scalars.h"

namespace samebits::ops {
namespace {

constexpr int kMaxDepth = 8;
/// No term of a Linear exceeds this, so that their sum fits 64 bits.
constexpr WideInteger kLargestTerm = WideInteger{1} << 50;

Linear number(int64_t value, const Shape& shape) {
  return {value, std::vector<int64_t>(shape.size())};
}

bool is_constant(const Linear& x) {
  return std::ranges::all_of(x.slopes, [](int64_t slope) { return slope == 0; });
}

std::optional<Linear> through(const View& view, const Shape& shape, const Linear& source) {
  if (!view.conditions.empty()) return std::nullopt;
  std::optional<Linear> result = number(source.constant, shape);
  for (size_t axis = 0; result && axis < source.slopes.size(); ++axis) {
    if (source.slopes[axis] == 0) continue;
    Linear coordinate = number(view.coordinates[axis].constant, shape);
    for (const IndexTerm& term : view.coordinates[axis].terms) {
      if (term.quotient) return std::nullopt;
      if (shape[term.variable] > 1) coordinate.slopes[term.variable] += term.coefficient;
    }
    result = sum(std::move(*result), coordinate, source.slopes[axis], shape);
  }
  return result;
}

std::optional<Linear> binary(Operation operation, const Linear& a, const Linear& b,
                             const Shape& shape) {
  switch (operation) {
    case Operation::add: return sum(a, b, 1, shape);
    case Operation::subtract: return sum(a, b, -1, shape);
    case Operation::multiply:
      if (is_constant(a)) return sum(number(0, shape), b, a.constant, shape);
      if (is_constant(b)) return sum(number(0, shape), a, b.constant, shape);
      break;
    case Operation::bit_and:
      if (is_constant(a) && is_constant(b)) return number(a.constant & b.constant, shape);
      break;
    case Operation::less:
    case Operation::less_equal: {
      const std::optional<Linear> gap = sum(b, a, -1, shape);
      if (!gap) break;
      const auto [least, most] = gap->range(shape);
      const int64_t needed = operation == Operation::less ? 1 : 0;
      if (least >= needed || most < needed) return number(least >= needed ? 1 : 0, shape);
      break;
    }
    default: break;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Linear> sum(Linear a, const Linear& b, int64_t factor, const Shape& shape) {
  const auto add = [&](int64_t& term, int64_t other, int64_t extent) {
    const WideInteger wide = term + (WideInteger{factor} * other);
    term = static_cast<int64_t>(wide);
    return wide <= kLargestTerm / extent && -wide <= kLargestTerm / extent;
  };
  bool fits = add(a.constant, b.constant, 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    fits = add(a.slopes[axis], b.slopes[axis], shape[axis]) && fits;
  }
  return fits ? std::optional(std::move(a)) : std::nullopt;
}

std::pair<int64_t, int64_t> Linear::range(const Shape& shape) const {
  std::pair range(constant, constant);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    (slopes[axis] < 0 ? range.first : range.second) += slopes[axis] * (shape[axis] - 1);
  }
  return range;
}

Index Linear::index() const {
  Index index{.constant = constant};
  for (size_t axis = 0; axis < slopes.size(); ++axis) {
    if (slopes[axis] != 0)
      index.terms.push_back({slopes[axis], static_cast<int32_t>(axis), nullptr});
  }
  return index;
}

std::optional<Linear> LinearArrays::find(const Array& x, int depth) {
  const DType dtype = x.dtype();
  if (is_float(dtype) || depth > kMaxDepth) return std::nullopt;
  if (const auto known = known_.find(ArrayAccess::id(x)); known != known_.end()) {
    return known->second.second;
  }
  std::optional<Linear> result = derive(x, depth + 1);
  if (result && is_integer(dtype)) {
    const auto [least, most] = result->range(x.shape());
    if (least < least_of(dtype) || most > greatest_of(dtype)) result.reset();  // It wraps.
  }
  known_[ArrayAccess::id(x)] = {x, result};
  return result;
}

std::optional<Linear> LinearArrays::derive(const Array& x, int depth) {
  const std::optional<View> view = lazy::view_behind(x);
  const lazy::Origin origin = lazy::origin_of(x);
  switch (origin.node.kind) {
    case NodeKind::constant:
    case NodeKind::scalar:
      return sum(number(0, x.shape()), number(static_cast<int64_t>(origin.node.payload), x.shape()),
                 1, x.shape());
    case NodeKind::iota: return Linear{0, {x.size() > 1 ? 1 : 0}};
    case NodeKind::map: return derive_map(x, origin, depth);
    case NodeKind::view: {
      const std::optional<Linear> source = find(origin.operands[0], depth);
      return view && source ? through(*view, x.shape(), *source) : std::nullopt;
    }
    default: return std::nullopt;
  }
}

std::optional<Linear> LinearArrays::derive_map(const Array& x, const lazy::Origin& origin,
                                               int depth) {
  const Operation operation = origin.node.operation;
  std::optional<Linear> first = find(origin.operands[0], depth);
  if (!first || operation == Operation::cast) return first;
  if (operation == Operation::select) {
    return find(origin.operands.at(first->constant != 0 ? 1 : 2), depth);
  }
  if (operand_count(operation) != 2) return std::nullopt;
  const std::optional<Linear> second = find(origin.operands[1], depth);
  return second ? binary(operation, *first, *second, x.shape()) : std::nullopt;
}

}  // namespace samebits::ops
