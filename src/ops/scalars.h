#pragma once

#include "base/operation.h"
#include "ops/arguments.h"

/// Numbers on the host, and how they become elements.
namespace samebits::ops {

/// Holds any value of any integer dtype, and the difference of two.
__extension__ using WideInteger = __int128;

constexpr int width_of(DType dtype) { return 8 * static_cast<int>(size_of(dtype)); }
/// The bits of a float's significand, the hidden one included.
int precision_of(DType dtype);

WideInteger least_of(DType integer);
WideInteger greatest_of(DType integer);

/// The value of a bool or an integer. A huge one gives a value outside every dtype.
WideInteger integer_of(Scalar value);
/// Whether an integer dtype holds a bool or an integer.
bool fits(Scalar value, DType integer);
/// Throws for an integer that does not fit, and for a complex number in a real dtype.
void require_fit(Name name, Scalar value, DType integer);

/// The dtype of a scalar on its own.
DType default_dtype(Scalar value);

/// A zero of the dtype's kind.
Scalar number_like(DType dtype);

/// The element that `astype` would make of the value, or its real part. Does not depend on the
/// thread's floating-point flags.
Bits bits_of(Scalar value, DType dtype);

/// An array of a user's scalar, which must fit. A float is passed at launch.
Array fill(Name name, Scalar value, DType dtype, const Shape& shape, Device device);
/// The same values as `widen(fill(...))`, without a cast in the kernel.
Array fill_wide(Name name, Scalar value, DType dtype, const Shape& shape, Device device);

}  // namespace samebits::ops
