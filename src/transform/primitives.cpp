#include "transform/primitives.h"

#include <samebits/ops.h>

#include "ops/views.h"
#include "ops/word.h"

namespace samebits::transform {
namespace {

using namespace ops;

/// `astype`, which undoes a widening without a trace.
Array converted(const Array& x, DType dtype) {
  const auto [node, operands] = lazy::origin_of(x);
  const bool widens = node.kind == NodeKind::map && node.operation == Operation::cast &&
                      operands[0].dtype() == dtype && size_of(dtype) < size_of(x.dtype());
  return widens ? operands[0] : astype(x, dtype);
}

/// Whether an operand is what a minimum or a maximum has chosen.
Word is_chosen(const Word& operand, const Word& extreme) {
  return (operand == extreme) | is_nan(operand);
}

Word of_map(const tape::Entry& entry, int operand, const Word& g) {
  const auto at = [&](int i) { return Word(entry.origin.operands.at(i)); };
  const Word y(entry.result);
  switch (entry.origin.node.operation) {
    case Operation::add: return g;
    case Operation::subtract: return operand == 0 ? g : -g;
    case Operation::negate: return -g;
    case Operation::multiply: return g * at(1 - operand);
    case Operation::fma: return operand == 2 ? g : g * at(1 - operand);
    case Operation::divide: return operand == 0 ? g / at(1) : -(g * (y / at(1)));
    case Operation::rough_reciprocal: return -(g * y * y);
    case Operation::sqrt: return g / (y + y);
    case Operation::absolute: return g * Word(sign(at(0).array()));
    case Operation::minimum:
    case Operation::maximum:
      return select(is_chosen(at(operand), y), select(at(0) == at(1), g * 0.5, g), 0);
    case Operation::select: return operand == 1 ? select(at(0), g, 0) : select(at(0), 0, g);
    case Operation::cast: return Word(converted(g.array(), at(0).dtype()));
    default: internal_error("a function on bits or an approximation has a rule of its own");
  }
}

/// Each row moved toward its end, or its start for a negative distance, with `fill` in the gap.
Array shifted(const Array& x, int64_t distance, double fill) {
  const size_t last = x.ndim() - 1;
  View view = identity_view(x.ndim());
  const Index position = view.coordinates[last] = affine(coordinate(last), 1, -distance);
  view.conditions = {distance > 0 ? position : affine(position, -1, x.shape()[last] - 1)};
  return choose(view.conditions, lazy::view(x, x.shape(), view), full_like(x, fill));
}

Array from_the_end(Operation operation, const Array& x) {
  return flip(lazy::scan(operation, flip(x, -1)), -1);
}

Array of_reduce(Operation operation, const Array& x, const Array& y, const Array& g) {
  const auto spread = [&](const Array& row) {
    return broadcast_to(expand_dims(row, -1), x.shape());
  };
  if (operation == Operation::add) return spread(g);
  if (operation == Operation::multiply) {
    // The product of the others, without a division that a zero would spoil.
    return spread(g) *
           (shifted(lazy::scan(operation, x), 1, 1) * shifted(from_the_end(operation, x), -1, 1));
  }
  const Array chosen = is_chosen(Word(x), Word(spread(y))).array();
  return where(chosen, spread(g / sum(astype(chosen, g.dtype()), -1)), 0);
}

Array of_scan(Operation operation, const Array& x, const Array& y, const Array& g) {
  if (operation == Operation::add) return from_the_end(operation, g);
  const int64_t length = x.shape().back();
  if (operation == Operation::multiply) {
    // later[i] = g[i] + x[i + 1] * later[i + 1], by doubling the reach of each element.
    Array later = g;
    Array factor = shifted(x, -1, 0);
    for (int64_t reach = 1; reach < length; reach *= 2) {
      later = fma(factor, shifted(later, -reach, 0), later);
      factor = factor * shifted(factor, -reach, 0);
    }
    return shifted(y, 1, 1) * later;
  }
  const Array places =
      where(is_chosen(Word(x), Word(y)).array(), arange(length, {}, x.device()), 0);
  return transpose_gather(x.shape(), cumulative_max(places, -1), x.ndim() - 1, g);
}

}  // namespace

bool has_derivative(const Node& node) {
  if (!is_float(node.dtype)) return false;
  return node.kind != NodeKind::map ||
         (node.operation != Operation::floor && node.operation != Operation::round &&
          node.operation != Operation::bitcast);
}

Array pull_back(const tape::Entry& entry, int operand, const Array& cotangent) {
  const Node& node = entry.origin.node;
  const auto& [a, b, c] = entry.origin.operands;
  const Math tier(node.tier);
  switch (node.kind) {
    case NodeKind::view:
      return entry.view ? transpose_view(*entry.view, a.shape(), cotangent)
                        : lazy::reshape(cotangent, a.shape());
    case NodeKind::map: return of_map(entry, operand, Word(cotangent)).array();
    case NodeKind::reduce: return of_reduce(node.operation, a, entry.result, cotangent);
    case NodeKind::scan: return of_scan(node.operation, a, entry.result, cotangent);
    case NodeKind::gather:
      return transpose_gather(a.shape(), b, static_cast<int>(node.payload), cotangent);
    case NodeKind::dot: {
      const Array g = converted(cotangent, a.dtype());
      return operand == 0 ? matmul(g, matrix_transpose(b)) : matmul(matrix_transpose(a), g);
    }
    default: internal_error("a loop or a decay belongs to an operation with a rule of its own");
  }
}

}  // namespace samebits::transform
