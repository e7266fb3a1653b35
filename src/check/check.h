#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "check/checked.h"
#include "graph/graph.h"

/// The checker. It shares data definitions with the compiler and no logic. What it cannot show it
/// rejects, with an Error of kind `rejected` that names the obligation and the place.
namespace samebits {

/// Shows that the kernel fits the profile, stays within its Nest's domain and its regions, is free
/// of races, writes each output element once under any larger launch, and computes its Nest, for
/// all arguments that the Nest's parameters allow.
Checked check(Kernel kernel, const Profile& profile);

/// Shows that each Nest equals the Graph's nodes, given that the inputs hold theirs, that its loads
/// lie within those inputs, and that it needs 64-bit indices only if it says so.
void check_fusions(const Graph& graph, std::span<const Fusion> fusions);

/// The launch guard: the arguments that make the kernel's Nest equal to `wanted`, which has no
/// parameters, or nothing if no arguments within the kernel's assumptions do.
std::optional<std::vector<int64_t>> bind(const Checked& checked, const Nest& wanted);

}  // namespace samebits
