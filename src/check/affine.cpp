#include "check/affine.h"

#include <algorithm>
#include <numeric>

#include "check/obligation.h"

namespace samebits::checker {

int64_t coefficient_of(const Affine& a, VariableId variable) {
  const auto term = std::ranges::find(a.terms, variable, &AffineTerm::variable);
  return term == a.terms.end() ? 0 : term->coefficient;
}

VariableSet variables_of(const Affine& a) {
  VariableSet variables;
  for (const AffineTerm& term : a.terms) variables.set(term.variable);
  return variables;
}

Affine substituted(Affine a, VariableId variable, int64_t value) {
  const auto term = std::ranges::find(a.terms, variable, &AffineTerm::variable);
  if (term == a.terms.end()) return a;
  a.constant = plus(a.constant, times(term->coefficient, value));
  a.terms.erase(term);
  return a;
}

Affine without(Affine a, const VariableSet& variables) {
  std::erase_if(a.terms, [&](const AffineTerm& term) { return variables[term.variable]; });
  return a;
}

void add_to(Affine& a, const Affine& b, int64_t factor) {
  if (factor == 0) return;
  a.constant = plus(a.constant, times(b.constant, factor));
  for (const AffineTerm& term : b.terms) {
    auto place = std::ranges::lower_bound(a.terms, term.variable, {}, &AffineTerm::variable);
    if (place == a.terms.end() || place->variable != term.variable) {
      place = a.terms.insert(place, {term.variable, 0});
    }
    place->coefficient = plus(place->coefficient, times(term.coefficient, factor));
  }
}

bool dominates(const Affine& a, const Affine& b) {
  return a.constant >= b.constant && std::ranges::all_of(b.terms, [&](const AffineTerm& term) {
           return coefficient_of(a, term.variable) >= term.coefficient;
         });
}

Affine excess(const Affine& a, const Affine& b) {
  Affine rest{.constant = std::max<int64_t>(a.constant - b.constant, 0)};
  for (const AffineTerm& term : a.terms) {
    const int64_t difference = term.coefficient - coefficient_of(b, term.variable);
    if (difference > 0) rest.terms.push_back({term.variable, difference});
  }
  return rest;
}

int64_t divisor_of(const Affine& a) {
  int64_t divisor = a.constant;
  for (const AffineTerm& term : a.terms) divisor = std::gcd(divisor, term.coefficient);
  return divisor;
}

int64_t radix_span(const Affine& a, std::span<const Variable> variables, int64_t enough) {
  if (a.constant != 0) return 0;
  std::vector<AffineTerm> digits = a.terms;
  std::ranges::sort(digits, {}, &AffineTerm::coefficient);
  int64_t span = 1;
  for (const AffineTerm& digit : digits) {
    if (span >= enough && digit.coefficient >= enough) break;
    if (digit.coefficient != span) return 0;
    span = times(span, variables[digit.variable].extent);
  }
  return span;
}

Affine radix_of(std::span<const VariableId> digits, std::span<const Variable> variables) {
  Affine number;
  for (const VariableId digit : digits) {
    const int64_t extent = variables[digit].extent;
    if (extent == 1) continue;
    Affine next{.terms = {{digit, 1}}};
    add_to(next, number, extent);
    number = std::move(next);
  }
  return number;
}

}  // namespace samebits::checker
