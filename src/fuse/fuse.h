#pragma once

#include <vector>

#include "graph/graph.h"
#include "tile/nest.h"
#include "tile/profile.h"

namespace samebits {

/// Splits a Graph into kernels, in the order in which to run them. Every output of the Graph that
/// has elements and is not an input is written by exactly one of them. Takes time linear in the
/// Graph. Of the profile, only the bindings matter.
std::vector<Fusion> fuse(const Graph& graph, const Profile& profile = {});

}  // namespace samebits
