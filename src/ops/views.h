#pragma once

#include <vector>

#include "graph/graph.h"
#include "ops/arguments.h"

/// Building blocks of views. Arguments are already checked.
namespace samebits::ops {

/// A view's own coordinate along an axis.
Index coordinate(size_t axis);
/// `scale * index + offset`.
Index affine(Index index, int64_t scale, int64_t offset);
Index sum_of(Index a, const Index& b);
/// Floor division by a positive constant, and its remainder.
Index quotient_of(const Index& dividend, int64_t divisor);
Index remainder_of(const Index& dividend, int64_t divisor);

/// The view of an array of this rank that changes nothing.
View identity_view(size_t rank);

/// `lazy::view`, but `x` itself if the view changes nothing.
Array view_of(const Array& x, const Shape& shape, const View& view);
/// Refuses a shape that `x` does not broadcast to.
Array broadcast(Name name, const Array& x, const Shape& shape);

/// `inside` where every condition on its coordinates is at least zero, and `outside` elsewhere.
Array choose(std::vector<Index> conditions, const Array& inside, const Array& outside);

/// Elements `start` to `start + count` of an axis.
Array slice_axis(const Array& x, int axis, int64_t start, int64_t count);

/// Moves `axes` to the end, in the order given, and merges them into one.
Array merge_at_end(const Array& x, const std::vector<int>& axes);

}  // namespace samebits::ops
