#pragma once

#include <array>

#include "fuse/places.h"
#include "tile/profile.h"

/// An *exchange* is a step of a sorting network: a `select` that gives each element of a pair the
/// maximum or the minimum of that pair. A kernel holds both elements in one warp, so any number of
/// exchanges along a few *paired* axes need no memory between them.
namespace samebits::fusion {

bool is_exchange(const Graph& graph, const Node& node);

/// The two reductions of an exchange.
std::array<NodeId, 2> folds_of(const Graph& graph, const Node& exchange);

/// The axis of extent 2 along which the kernel would broadcast both reductions, or kNone.
AxisId paired_axis(const Graph& graph, Places& places, const Node& exchange, PlaceId place);

/// One for each bit of the lanes, and of the registers that a thread can spare.
int max_paired_axes(const Profile& profile);

}  // namespace samebits::fusion
