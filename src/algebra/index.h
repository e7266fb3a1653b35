#pragma once

#include <compare>
#include <cstdint>
#include <span>

#include "base/index.h"

/// The compiler's arithmetic on Index. Results are in normal form: no term has a zero coefficient
/// or appears twice, variables come first and ascend, and quotients follow in the order of
/// `compare`.
namespace samebits::algebra {

/// Variable i ranges over [0, extents[i]).
using Extents = std::span<const int64_t>;

struct Interval {
  int64_t least = 0;
  int64_t most = 0;
};

Index variable(int32_t id, int64_t coefficient = 1);
inline Index number(int64_t value) { return {.constant = value}; }

/// a + factor * b, of two normal forms.
Index add(const Index& a, const Index& b, int64_t factor = 1);

/// Divides a normal form by a positive constant, rounding toward minus infinity. In order:
///
/// 1. Whole multiples leave the division, and the constant that stays is in [0, divisor):
///    (8*i + j + 5) / 4 becomes 2*i + 1 + (j + 1) / 4.
/// 2. If the `interval` of what stays lies within one quotient, that is the result.
/// 3. If what stays is g*a + b, where g is the greatest such factor of the divisor and b stays
/// between
///    two multiples of g, then b goes: (4*i + j) / 8 becomes i / 2 when j < 4.
/// 4. The first quotient with coefficient 1 joins the outer one: (x / a + y) / d becomes
///    (x + a*y) / (a*d).
Index floor_divide(const Index& dividend, int64_t divisor, Extents extents);

/// Replaces variable i by `values[i]`, and normalises. `index` itself need not be in normal form;
/// `extents` are those of the values' variables.
Index substitute(const Index& index, std::span<const Index> values, Extents extents);

/// Bounds that treat each term on its own.
Interval plain_interval(const Index& index, Extents extents);

/// Tighter bounds, which see that x - 4 * (x / 4) is in [0, 3]: each x / d in turn, the last first,
/// is also tried as (x - r) / d with r in [0, d).
Interval interval(const Index& index, Extents extents);

/// The position of an element in a row-major array.
Index flatten(std::span<const Index> coordinates, std::span<const int64_t> shape);

/// The coordinates of row-major position `flat`, which must be in range.
std::vector<Index> unflatten(const Index& flat, std::span<const int64_t> shape, Extents extents);

std::strong_ordering compare(const Index& a, const Index& b);

/// The coefficient of a variable outside quotients.
int64_t coefficient_of(const Index& index, int32_t variable);

/// Calls `visit(term)` on every term, those inside quotients too.
template <typename Visit>
void for_each_term(const Index& index, const Visit& visit) {
  for (const IndexTerm& term : index.terms) {
    visit(term);
    if (term.quotient) for_each_term(term.quotient->dividend, visit);
  }
}

constexpr int64_t floor_quotient(int64_t dividend, int64_t divisor) {
  return (dividend / divisor) - (dividend % divisor < 0 ? 1 : 0);
}

constexpr int64_t ceil_quotient(int64_t dividend, int64_t divisor) {
  return -floor_quotient(-dividend, divisor);
}

}  // namespace samebits::algebra
