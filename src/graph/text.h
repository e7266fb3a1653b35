#pragma once

#include <string>
#include <string_view>

#include "graph/graph.h"

namespace samebits {

/// One line for each node, which `parse_graph` reads back. Variable i of a view is `ai`:
///
///     %0 = input float32 (2, 3) 0
///     %1 = view float32 (3, 3) %0 at [a1 - 1, a0] where [a1 - 1]
///     %2 = reduce add float32 (3) %1
///     outputs %2
std::string to_text(const Graph& graph);

/// Throws an Error of kind `format`, with the line, for damaged text. Every reference in the result
/// is in range, but shapes and dtypes are not checked against each other. Shapes and views are
/// numbered in the order of their first use.
Graph parse_graph(std::string_view text);

}  // namespace samebits
