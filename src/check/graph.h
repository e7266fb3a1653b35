#pragma once

#include "graph/graph.h"

namespace samebits {

/// Shows that a Graph from outside keeps the rules of graph.h, so that the compiler and the
/// interpreter may take it. Each shape has at most 2^48 elements.
void check_graph(const Graph& graph);

}  // namespace samebits
