#pragma once

#include <samebits/array.h>
#include <samebits/operand.h>

#include <cstdint>

/// Counter-based random numbers (Philox 4x32-10). Each element is a function of the key and of its
/// row-major position, so the same key gives the same numbers. Results are on the key's device.
namespace samebits::random {

/// A key is a uint32 array of shape (2,).
Array key(uint64_t seed, Device device = {});
/// Independent keys, as the rows of a (count, 2) array.
Array split(const Array& key, int64_t count = 2);

/// Floats in [0, 1).
Array uniform(const Array& key, const Shape& shape, DType dtype = DType::float32);
/// Floats with mean 0 and variance 1.
Array normal(const Array& key, const Shape& shape, DType dtype = DType::float32);
/// Integers in [low, high).
Array integers(const Array& key, const Shape& shape, Scalar low, Scalar high,
               DType dtype = DType::int64);

}  // namespace samebits::random
