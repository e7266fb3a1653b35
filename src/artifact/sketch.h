#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "graph/structure.h"

namespace samebits::artifact {

/// One trace of a function, with nothing merged: each node has a shape and a view of its own. A
/// view without coordinates and conditions is a reshape. Input numbers count the arguments and then
/// the constants.
struct Sketch {
  Graph graph;
  std::vector<Bits> scalars;
};

Sketch sketch_of(const Structure& structure, std::vector<Bits> scalars);

/// Gives each node of a parsed Graph a shape of its own.
void unshare_shapes(Graph& graph);

/// What a number of a Sketch is. That of an integer constant is its value, and a float's its bits.
struct NumberUse {
  bool is_extent = false;
  DType dtype = DType::int64;
};

/// Visits all that may change with a size, node by node: the extents; a view's coordinates and
/// conditions, each as its constant and then its terms' coefficients, where a quotient's divisor
/// and dividend follow its coefficient; the value of a constant or a scalar.
void for_each_number(Sketch& sketch, const std::function<void(int64_t&, NumberUse)>& visit);

/// All the rest, as words that are equal for Sketches that differ in their numbers alone.
std::vector<int64_t> skeleton_of(const Sketch& sketch);

/// Checks the Sketch, whatever its source, and builds its nodes on these inputs.
std::vector<Array> rebuild(const Sketch& sketch, std::span<const Array> inputs, Device device);

}  // namespace samebits::artifact
