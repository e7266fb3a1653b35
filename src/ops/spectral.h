#pragma once

#include <samebits/array.h>

/// What powers and norms of matrices need beyond products. Each takes the last two axes of an array
/// of float32, float64 or complex numbers, and runs a number of steps that its values do not
/// change.
namespace samebits::ops {

/// By Gauss-Jordan elimination with partial pivoting. That of a singular matrix is not finite.
Array inverse(const Array& x);

// These keep both axes, with extent 1. `x` has elements.

Array largest_singular_value(const Array& x);
Array smallest_singular_value(const Array& x);
Array sum_of_singular_values(const Array& x);

}  // namespace samebits::ops
