#pragma once

#include <array>
#include <span>
#include <vector>

#include "graph/store.h"

/// Complex arrays, which no Graph holds.
///
/// A complex array with elements is a reshape of a real array whose last axis has the two parts.
/// Evaluation looks through reshapes, so it computes that array and shares its buffer. No other
/// node is complex or has a complex operand: `add_node` builds such a node once for each part,
/// where that is its meaning, and else refuses it.
namespace samebits::lazy {

/// The real and the imaginary part. While `z` is pending, they are the arrays that it was made of.
std::array<Array, 2> parts_of(const Array& z);
/// The parts are float words of one dtype and shape.
Array from_parts(const Array& real, const Array& imag);

/// The real array that holds the elements of `x`, which may be `x` itself.
Array interleaved(const Array& x);

/// The arrays, with each complex one replaced by its two parts.
std::vector<Array> real_arrays(std::span<const Array> arrays);
/// The inverse of `real_arrays`: makes complex the arrays whose models are.
std::vector<Array> joined_like(std::span<const Array> models, std::span<const Array> arrays);

// The rest is for src/graph alone.

/// Throws for users unless the primitive, on complex numbers, is itself on each part.
void require_partwise(Operation operation, DType dtype);

/// Whether the request is for `add_complex_node`.
bool has_parts(const NodeRequest& request);
Array add_complex_node(const NodeRequest& request, Buffer buffer);

}  // namespace samebits::lazy
