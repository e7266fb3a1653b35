#include "algebra/index.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <optional>

namespace samebits::algebra {
namespace {

std::strong_ordering compare_atoms(const IndexTerm& a, const IndexTerm& b) {
  if (!a.quotient && !b.quotient) return a.variable <=> b.variable;
  if (!a.quotient || !b.quotient) return (a.quotient != nullptr) <=> (b.quotient != nullptr);
  if (a.quotient == b.quotient) return std::strong_ordering::equal;
  if (const auto order = a.quotient->divisor <=> b.quotient->divisor; order != 0) return order;
  return compare(a.quotient->dividend, b.quotient->dividend);
}

/// index = factor * whole + rest, where the rest has no term that the factor divides.
struct Separated {
  Index whole;
  Index rest;
};

Separated separate(const Index& index, int64_t factor) {
  Separated parts;
  parts.whole.constant = floor_quotient(index.constant, factor);
  parts.rest.constant = index.constant - (parts.whole.constant * factor);
  for (IndexTerm term : index.terms) {
    const bool divides = term.coefficient % factor == 0;
    if (divides) term.coefficient /= factor;
    (divides ? parts.whole : parts.rest).terms.push_back(std::move(term));
  }
  return parts;
}

/// The division's result if it is the same everywhere.
std::optional<int64_t> fixed_quotient(const Index& dividend, int64_t divisor, Extents extents) {
  const Interval range = interval(dividend, extents);
  const int64_t quotient = floor_quotient(range.least, divisor);
  if (quotient != floor_quotient(range.most, divisor)) return std::nullopt;
  return quotient;
}

/// Rules 2 to 4 of `floor_divide`.
Index divide_rest(const Index& rest, int64_t divisor, Extents extents) {
  if (const auto fixed = fixed_quotient(rest, divisor, extents)) return number(*fixed);

  std::vector<int64_t> magnitudes;
  magnitudes.reserve(rest.terms.size());
  for (const IndexTerm& term : rest.terms) magnitudes.push_back(std::abs(term.coefficient));
  std::ranges::sort(magnitudes, std::greater());
  int64_t factor = divisor;
  for (const int64_t magnitude : magnitudes) {
    factor = std::gcd(factor, magnitude);
    if (factor == 1) break;
    const Separated parts = separate(rest, factor);
    if (const auto fixed = fixed_quotient(parts.rest, factor, extents)) {
      return floor_divide(add(parts.whole, number(*fixed)), divisor / factor, extents);
    }
  }

  for (const IndexTerm& term : rest.terms) {
    if (!term.quotient || term.coefficient != 1) continue;
    const IndexQuotient& inner = *term.quotient;
    const Index others = add(rest, {.terms = {term}}, -1);
    return floor_divide(add(inner.dividend, others, inner.divisor), inner.divisor * divisor,
                        extents);
  }
  return {.terms = {{.coefficient = 1,
                     .quotient = std::make_shared<IndexQuotient>(IndexQuotient{rest, divisor})}}};
}

}  // namespace

Index variable(int32_t id, int64_t coefficient) {
  return {.terms = {{.coefficient = coefficient, .variable = id}}};
}

Index add(const Index& a, const Index& b, int64_t factor) {
  if (factor == 0) return a;
  Index sum{.constant = a.constant + (factor * b.constant)};
  sum.terms.reserve(a.terms.size() + b.terms.size());
  auto left = a.terms.begin();
  for (IndexTerm term : b.terms) {
    term.coefficient *= factor;
    while (left != a.terms.end() && compare_atoms(*left, term) < 0) sum.terms.push_back(*left++);
    if (left != a.terms.end() && compare_atoms(*left, term) == 0) {
      term.coefficient += (left++)->coefficient;
    }
    if (term.coefficient != 0) sum.terms.push_back(std::move(term));
  }
  sum.terms.insert(sum.terms.end(), left, a.terms.end());
  return sum;
}

Index floor_divide(const Index& dividend, int64_t divisor, Extents extents) {
  if (divisor == 1) return dividend;
  const Separated parts = separate(dividend, divisor);
  return add(parts.whole, divide_rest(parts.rest, divisor, extents));
}

Index substitute(const Index& index, std::span<const Index> values, Extents extents) {
  Index result = number(index.constant);
  for (const IndexTerm& term : index.terms) {
    if (term.quotient) {
      const Index dividend = substitute(term.quotient->dividend, values, extents);
      result =
          add(result, floor_divide(dividend, term.quotient->divisor, extents), term.coefficient);
    } else {
      result = add(result, values[term.variable], term.coefficient);
    }
  }
  return result;
}

Interval plain_interval(const Index& index, Extents extents) {
  Interval sum{index.constant, index.constant};
  for (const IndexTerm& term : index.terms) {
    Interval atom;
    if (term.quotient) {
      const Interval dividend = plain_interval(term.quotient->dividend, extents);
      atom = {floor_quotient(dividend.least, term.quotient->divisor),
              floor_quotient(dividend.most, term.quotient->divisor)};
    } else {
      atom = {0, extents[term.variable] - 1};
    }
    sum.least += term.coefficient * (term.coefficient > 0 ? atom.least : atom.most);
    sum.most += term.coefficient * (term.coefficient > 0 ? atom.most : atom.least);
  }
  return sum;
}

Interval interval(const Index& index, Extents extents) {
  Interval best = plain_interval(index, extents);
  // Invariant: scale * index is in `scaled` + `slack`.
  Index scaled = index;
  int64_t scale = 1;
  Interval slack;
  while (!scaled.terms.empty() && scaled.terms.back().quotient) {
    const IndexTerm term = scaled.terms.back();
    const int64_t divisor = term.quotient->divisor;
    const int64_t common = std::gcd(term.coefficient, divisor);
    const int64_t growth = divisor / common;
    const int64_t multiple = term.coefficient / common;

    const Interval before = plain_interval(scaled, extents);
    const int64_t magnitude = std::abs(before.least) + std::abs(before.most) - slack.least +
                              slack.most + std::abs(term.coefficient) + scale;
    if (magnitude > (int64_t{1} << 58) / growth) break;

    scaled.terms.pop_back();
    scaled = add(add({}, scaled, growth), term.quotient->dividend, multiple);
    scale *= growth;
    const int64_t remainder = -multiple * (divisor - 1);
    slack = {(slack.least * growth) + std::min<int64_t>(remainder, 0),
             (slack.most * growth) + std::max<int64_t>(remainder, 0)};

    const Interval range = plain_interval(scaled, extents);
    best.least = std::max(best.least, ceil_quotient(range.least + slack.least, scale));
    best.most = std::min(best.most, floor_quotient(range.most + slack.most, scale));
  }
  return best;
}

Index flatten(std::span<const Index> coordinates, std::span<const int64_t> shape) {
  Index flat;
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
    flat = add(flat, coordinates[axis], stride);
  }
  return flat;
}

std::vector<Index> unflatten(const Index& flat, std::span<const int64_t> shape, Extents extents) {
  std::vector<Index> coordinates(shape.size());
  Index rest = flat;
  for (size_t axis = shape.size(); axis-- > 0;) {
    Index above = axis == 0 ? Index{} : floor_divide(rest, shape[axis], extents);
    coordinates[axis] = add(rest, above, -shape[axis]);
    rest = std::move(above);
  }
  return coordinates;
}

std::strong_ordering compare(const Index& a, const Index& b) {
  if (const auto order = a.constant <=> b.constant; order != 0) return order;
  return std::lexicographical_compare_three_way(
      a.terms.begin(), a.terms.end(), b.terms.begin(), b.terms.end(),
      [](const IndexTerm& left, const IndexTerm& right) {
        const auto order = compare_atoms(left, right);
        return order != 0 ? order : left.coefficient <=> right.coefficient;
      });
}

int64_t coefficient_of(const Index& index, int32_t variable) {
  const auto term = std::ranges::find(index.terms, variable, &IndexTerm::variable);
  return term == index.terms.end() ? 0 : term->coefficient;
}

}  // namespace samebits::algebra
