#pragma once

#include "graph/tape.h"

/// The derivatives of Graph's own nodes.
namespace samebits::transform {

/// Whether a change of a float operand can change the node smoothly.
bool has_derivative(const Node& node);

/// What a node's cotangent gives to one of its operands.
Array pull_back(const tape::Entry& entry, int operand, const Array& cotangent);

/// For each element of a view's source, the sum of `cotangent` over the elements that show it.
Array transpose_view(const View& view, const Shape& source, const Array& cotangent);

/// The same for a gather.
Array transpose_gather(const Shape& source, const Array& indices, int axis, const Array& cotangent);

}  // namespace samebits::transform
