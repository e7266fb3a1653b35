#pragma once

#include <span>
#include <vector>

#include "tile/tile.h"

/// The checker's arithmetic on Affine. Variables and coefficients are never negative, so comparing
/// term by term is sound.
namespace samebits::checker {

inline bool is_zero(const Affine& a) { return a.constant == 0 && a.terms.empty(); }

int64_t coefficient_of(const Affine& a, VariableId variable);

VariableSet variables_of(const Affine& a);

/// `a` with `variable` set to `value`.
Affine substituted(Affine a, VariableId variable, int64_t value);

/// `a` with each of `variables` set to zero.
Affine without(Affine a, const VariableSet& variables);

/// Adds `factor`, which is not negative, times `b`.
void add_to(Affine& a, const Affine& b, int64_t factor);

/// Whether a >= b, term by term.
bool dominates(const Affine& a, const Affine& b);

/// The least Affine r with a <= b + r, term by term.
Affine excess(const Affine& a, const Affine& b);

/// The greatest common divisor of all values; 0 for zero.
int64_t divisor_of(const Affine& a);

/// How many of 0, 1, 2, ... the coordinate takes exactly once each, if it is a mixed radix of its
/// variables, and otherwise 0. Once `enough` are covered, further digits need only stay above them.
int64_t radix_span(const Affine& a, std::span<const Variable> variables,
                   int64_t enough = INT64_MAX);

/// The number whose digits are `digits`, the first slowest. Those of extent 1 are left out.
Affine radix_of(std::span<const VariableId> digits, std::span<const Variable> variables);

}  // namespace samebits::checker
