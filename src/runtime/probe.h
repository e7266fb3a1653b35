#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "runtime/backend.h"
#include "schedule/schedule.h"

/// Probes find out what a device does, from checked kernels and the reference interpreter.
namespace samebits {

using Bytes = std::vector<std::byte>;

/// The one output of a Graph that is one kernel, as the device computes it under that profile.
Bytes run_alone(Backend& backend, const Profile& profile, const Graph& graph,
                std::span<const Bytes> inputs, ScheduleOptions options = {});

/// The same from the reference interpreter.
Bytes run_reference(const Graph& graph, std::span<const Bytes> inputs);

/// Whether the device's tensor cores give the `tensor` tier's bits, by each of its instructions.
bool follows_tensor_model(Backend& backend);

/// Fills in the floats and the cap on iterations, and keeps the most lanes, up to those given, at
/// which shuffles work.
WebGpuTraits probe_webgpu(Backend& backend, WebGpuTraits traits);

}  // namespace samebits
