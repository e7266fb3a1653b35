#include "check/sum.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "check/obligation.h"

namespace samebits::checker {
namespace {

Sum single(AtomId atom) { return {.terms = {{atom, 1}}}; }

/// Takes the multiples of `factor` out of `sum`, which keeps a constant in [0, factor), and returns
/// them divided by it.
Sum extract_multiples(Sum& sum, int64_t factor) {
  Sum multiples{.constant = floor_of(sum.constant, factor)};
  sum.constant = residue_of(sum.constant, factor);
  for (const auto [atom, coefficient] : sum.terms) {
    if (coefficient % factor == 0) multiples.terms.push_back({atom, coefficient / factor});
  }
  std::erase_if(sum.terms, [&](Sum::Term term) { return term.coefficient % factor == 0; });
  return multiples;
}

Range divided(Range range, int64_t divisor) {
  return {floor_of(range.least, divisor), floor_of(range.most, divisor)};
}

int64_t size_of(Range range) { return plus(magnitude(range.least), magnitude(range.most)); }

}  // namespace

Sum add(const Sum& a, const Sum& b, int64_t factor) {
  Sum result = a;
  result.constant = plus(a.constant, times(b.constant, factor));
  for (const auto [atom, coefficient] : b.terms) {
    auto place = std::ranges::lower_bound(result.terms, atom, {}, &Sum::Term::atom);
    if (place == result.terms.end() || place->atom != atom) {
      place = result.terms.insert(place, {atom, 0});
    }
    place->coefficient = plus(place->coefficient, times(coefficient, factor));
    if (place->coefficient == 0) result.terms.erase(place);
  }
  return result;
}

void Range::add(Range other, int64_t factor) {
  if (factor < 0) std::swap(other.least, other.most);
  least = plus(least, times(other.least, factor));
  most = plus(most, times(other.most, factor));
}

Sum Atoms::variable(Range range, Uses uses) {
  atoms_.push_back({.range = range, .uses = uses});
  return single(atoms_.size() - 1);
}

Sum Atoms::quotient(const Sum& dividend, int64_t divisor) {
  const auto [entry, is_new] = quotients_.try_emplace({divisor, dividend}, atoms_.size());
  if (is_new) {
    int depth = 0;
    for (const Sum::Term& term : dividend.terms) depth = std::max(depth, atoms_[term.atom].depth);
    require(depth < kMaxQuotientDepth, Obligation::form, "quotients nest too deeply");
    atoms_.push_back({dividend, divisor, divided(plain_range(dividend), divisor),
                      uses({&dividend, 1}), depth + 1});
  }
  return single(entry->second);
}

Sum Atoms::divide(const Sum& dividend, int64_t divisor) {
  if (divisor == 1) return dividend;
  Sum remainder = dividend;
  const Sum multiples = extract_multiples(remainder, divisor);
  return add(multiples, divide_remainder(remainder, divisor));
}

Sum Atoms::divide_remainder(const Sum& remainder, int64_t divisor) {
  // (g*a + b) / (g*h) is (a + b/g) / h, which is simpler if b/g is a constant. Try the divisor
  // itself for g, then what it has in common with more and more of the largest coefficients.
  std::vector<int64_t> factors;
  factors.reserve(remainder.terms.size());
  for (const Sum::Term& term : remainder.terms) factors.push_back(magnitude(term.coefficient));
  std::ranges::sort(factors, std::greater());
  factors.insert(factors.begin(), divisor);
  int64_t factor = 0;
  for (const int64_t next : factors) {
    if (std::gcd(factor, next) == factor) continue;
    factor = std::gcd(factor, next);
    if (factor == 1) break;
    Sum small = remainder;
    const Sum large = extract_multiples(small, factor);
    const Range carry = divided(range(small), factor);
    if (carry.least == carry.most) return divide(add(large, {carry.least}), divisor / factor);
  }

  // (x/a + y) / d is (x + a*y) / (a*d).
  std::optional<AtomId> inner;
  for (const auto [atom, coefficient] : remainder.terms) {
    if (coefficient != 1 || atoms_[atom].divisor == 0) continue;
    if (!inner || is_simpler(atom, *inner)) inner = atom;
  }
  if (!inner) return quotient(remainder, divisor);
  const Atom& atom = atoms_[*inner];
  return divide(add(atom.dividend, add(remainder, single(*inner), -1), atom.divisor),
                times(atom.divisor, divisor));
}

Sum Atoms::evaluate(const Index& index, std::span<const Sum> values, bool normalize, int depth) {
  Sum result{.constant = index.constant};
  for (const IndexTerm& term : index.terms) {
    if (!term.quotient) {
      require(term.variable >= 0 && std::cmp_less(term.variable, values.size()), Obligation::form,
              "an index names no variable");
      result = add(result, values[term.variable], term.coefficient);
      continue;
    }
    const int64_t divisor = term.quotient->divisor;
    require(divisor >= 1 && depth < kMaxQuotientDepth, Obligation::form,
            "a quotient has no positive divisor, or nests too deeply");
    const Sum dividend = evaluate(term.quotient->dividend, values, normalize, depth + 1);
    result = add(result, normalize ? divide(dividend, divisor) : quotient(dividend, divisor),
                 term.coefficient);
  }
  return result;
}

Uses Atoms::uses(std::span<const Sum> sums) const {
  Uses result;
  for (const Sum& sum : sums) {
    for (const Sum::Term& term : sum.terms) {
      const Uses& used = atoms_[term.atom].uses;
      result = {result.axes | used.axes, result.gathered || used.gathered};
    }
  }
  return result;
}

Range Atoms::plain_range(const Sum& sum) const {
  Range result{sum.constant, sum.constant};
  for (const auto [atom, coefficient] : sum.terms) result.add(atoms_[atom].range, coefficient);
  return result;
}

/// Eliminates the quotients one by one, last first, as d * (x / d) = x - r with r in [0, d). Each
/// stage gives valid bounds, and the best are kept.
Range Atoms::range_by(const Sum& sum, Order is_before) const {
  constexpr int64_t kRoom = int64_t{1} << 58;
  Range plain = plain_range(sum);
  Range best = plain;
  // scale * sum = exact + something in `remainders`.
  int64_t scale = 1;
  Sum exact = sum;
  Range remainders;
  while (true) {
    std::optional<Sum::Term> last;
    for (const Sum::Term& term : exact.terms) {
      if (atoms_[term.atom].divisor == 0) continue;
      if (!last || (this->*is_before)(last->atom, term.atom)) last = term;
    }
    if (!last) return best;
    const Atom& atom = atoms_[last->atom];
    const int64_t size = magnitude(last->coefficient);
    const int64_t common = std::gcd(size, atom.divisor);
    const int64_t growth = atom.divisor / common;
    if (plus(plus(size_of(plain), size_of(remainders)), plus(size, scale)) > kRoom / growth) {
      return best;
    }
    const int64_t copies = last->coefficient / common;
    exact = add(add({}, atom.dividend, copies), add(exact, {.terms = {*last}}, -1), growth);
    const Range before = std::exchange(remainders, {});
    remainders.add(before, growth);
    remainders.add({0, atom.divisor - 1}, -copies);
    scale = times(scale, growth);
    plain = plain_range(exact);
    best = {std::max(best.least, ceiling_of(plus(plain.least, remainders.least), scale)),
            std::min(best.most, floor_of(plus(plain.most, remainders.most), scale))};
  }
}

bool Atoms::is_never_negative(const Sum& sum) const {
  return range(sum).least >= 0 || range_by(sum, &Atoms::is_older).least >= 0;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is an Order.
bool Atoms::is_older(AtomId a, AtomId b) const { return a < b; }

bool Atoms::is_simpler(AtomId a, AtomId b) const {
  const Atom& left = atoms_[a];
  const Atom& right = atoms_[b];
  if (a == b || (left.divisor == 0 && right.divisor == 0)) return a < b;
  if (left.divisor != right.divisor) return left.divisor < right.divisor;
  if (left.dividend.constant != right.dividend.constant) {
    return left.dividend.constant < right.dividend.constant;
  }
  const auto is_less = [&](Sum::Term x, Sum::Term y) {
    return x.atom == y.atom ? x.coefficient < y.coefficient : is_simpler(x.atom, y.atom);
  };
  const auto in_order = [&](std::vector<Sum::Term> terms) {
    std::ranges::sort(terms, is_less);
    return terms;
  };
  return std::ranges::lexicographical_compare(in_order(left.dividend.terms),
                                              in_order(right.dividend.terms), is_less);
}

Sum row_major(std::span<const Sum> coordinates, std::span<const int64_t> shape) {
  Sum offset;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offset = add(coordinates[axis], offset, shape[axis]);
  }
  return offset;
}

}  // namespace samebits::checker
