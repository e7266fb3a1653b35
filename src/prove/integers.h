#pragma once

#include <map>

#include "prove/smt.h"

namespace samebits::smt {

inline Term number(uint64_t value) { return constant(value, kInteger); }
/// Up to 2^64.
Term power_of_two(int exponent);

/// A product of integers, multiplied out through sums and choices. What a solver has to know of it
/// is then mostly linear in the products of variables.
Term expanded(Term a, Term b);

/// Says of integers what terms say of bit vectors. There a solver can use algebra, where the
/// circuit of a wide product defeats it. Bitwise operations have no such form, unless they only
/// join fields.
class Integers {
 public:
  /// A bit vector's unsigned value, or a bool.
  Term of(Term term);
  /// The value in two's complement.
  Term signed_of(Term term);
  /// What defines the variables that stand for quotients.
  [[nodiscard]] Term definitions() const { return definitions_; }

 private:
  Term translate(Term term);
  Term quotient(Term term, Term a, Term b);

  std::map<uint32_t, Term> known_;
  Term definitions_ = truth(true);
};

}  // namespace samebits::smt
