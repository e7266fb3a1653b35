#pragma once

#include <string>

#include "device/webgpu/gpu.h"
#include "runtime/backend.h"

namespace samebits {

/// What the adapter reports, and what a probe finds. The findings are kept in the cache folder, by
/// adapter and driver version.
WebGpuTraits traits_of(const webgpu::Adapter& adapter, Backend& backend);

/// The findings, for people to read.
std::string describe(const WebGpuTraits& traits);

}  // namespace samebits
