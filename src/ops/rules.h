#pragma once

#include <functional>

#include "graph/tape.h"
#include "ops/word.h"

/// How an operation states its derivative, where that of its primitives would be wrong or slow.
/// Each function returns `value` itself unless a derivative is being taken.
namespace samebits::ops {

using tape::Arrays;
using tape::Backward;
using tape::Cotangents;

/// `tape::attach`, for arrays that may be complex.
Arrays with_rule(const Arrays& values, const Arrays& inputs, const Arrays& saved, tape::Rule rule);

/// The derivative of `y = f(x)`, element by element.
using Slope = Array (*)(const Array& x, const Array& y);
Array with_slope(const Array& value, const Array& x, Slope slope);

/// The two derivatives of `y = f(a, b)`, element by element.
using Slopes = std::array<Array, 2> (*)(const Array& a, const Array& b, const Array& y);
Array with_slopes(const Array& value, const Array& a, const Array& b, Slopes slopes);

Array without_derivative(const Array& value);

/// `value`, with the derivative of `stand_in`, which has its shape and dtype.
Array with_derivative_of(const Array& value, const Array& stand_in);

/// The same, but the stand-in is built only if it is needed.
template <typename Formula>
Array derived_like(const Array& value, const Formula& stand_in) {
  const bool is_needed = tape::is_recording() && is_float(real_dtype(value.dtype()));
  return is_needed ? with_derivative_of(value, stand_in()) : value;
}

/// The square root of a sum of squares, whose slope is taken to be 0 at 0.
Array with_slope_of_norm(const Array& root, const Array& square);

/// The same value, but what a rule computes from it is not merged with the forward pass, which
/// would have to store it. Nor is it with another `version`.
Array afresh(const Array& x, int version = 1);

}  // namespace samebits::ops
