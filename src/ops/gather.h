#pragma once

#include <vector>

#include "ops/arguments.h"
#include "ops/word.h"

namespace samebits::ops {

/// As many neighbouring axes of an array as there are index arrays, from `first_axis` on.
struct IndexedAxes {
  /// Refuses index arrays that are not integers, or that do not broadcast together.
  IndexedAxes(Name name, const Array& x, std::vector<Array> arrays, int first_axis);

  /// The array's shape with these in place of the indexed axes.
  [[nodiscard]] Shape with(const Shape& axes) const;
  /// Each index's row-major position in `extents`, as int64, at a shape that `middle` broadcasts
  /// to. It is out of range if any component is.
  [[nodiscard]] Word flat_positions(const Shape& shape) const;

  std::vector<Array> indices;
  Shape before;
  Shape extents;
  Shape after;
  Shape middle;  ///< What the index arrays broadcast to.
};

/// Refuses to take a `result` that has elements from an array that has none.
void require_elements(Name name, const Array& x, const Shape& result);

/// Replaces the indexed axes by those to which the index arrays broadcast.
Array gather_axes(Name name, const Array& x, const std::vector<Array>& indices, int first_axis);

}  // namespace samebits::ops
