#pragma once

#include "ops/word.h"

/// Complex numbers, from the arithmetic of their parts. Views, gathers, selections, sums and
/// differences need none of this: graph/complex.h takes them part by part.
namespace samebits::ops {

struct Complex {
  Word real;
  Word imag;

  static Complex of(const Array& z);
  [[nodiscard]] Array array() const;

  /// Applies a real function to each part.
  template <typename Function>
  [[nodiscard]] Complex each(const Function& function) const {
    return {function(real), function(imag)};
  }
};

inline Complex select(const Word& condition, const Complex& if_true, const Complex& if_false) {
  return {select(condition, if_true.real, if_false.real),
          select(condition, if_true.imag, if_false.imag)};
}

inline Word is_zero(const Complex& z) { return (z.real == 0) & (z.imag == 0); }
/// The size of the greater part.
inline Word bound_of(const Complex& z) { return maximum(abs(z.real), abs(z.imag)); }

/// The usual formula, for any product of real words that distributes over sums.
template <typename Product>
Complex multiply_by_parts(const Complex& a, const Complex& b, const Product& product) {
  return {product(a.real, b.real) - product(a.imag, b.imag),
          product(a.real, b.imag) + product(a.imag, b.real)};
}

Complex operator*(const Complex& a, const Complex& b);
Complex operator/(const Complex& a, const Complex& b);
Complex sign(const Complex& z);

/// The product of each row of a complex array, and its prefixes, in the orders of real ones.
Array complex_product(const Array& rows);
Array complex_prefix_products(const Array& rows);

/// The elementary functions, with the branch cuts and special cases of C99 and of the array API
/// standard. They are built in the `exact` tier.
namespace complex {

Complex sqrt(const Complex& z);
Complex exp(const Complex& z);
Complex expm1(const Complex& z);
Complex log(const Complex& z);
Complex log1p(const Complex& z);
Complex log2(const Complex& z);
Complex log10(const Complex& z);
Complex pow(const Complex& base, const Complex& exponent);
Complex sin(const Complex& z);
Complex cos(const Complex& z);
Complex tan(const Complex& z);
Complex asin(const Complex& z);
Complex acos(const Complex& z);
Complex atan(const Complex& z);
Complex sinh(const Complex& z);
Complex cosh(const Complex& z);
Complex tanh(const Complex& z);
Complex asinh(const Complex& z);
Complex acosh(const Complex& z);
Complex atanh(const Complex& z);

}  // namespace complex
}  // namespace samebits::ops
