#pragma once

#include <samebits/device.h>

/// Where a device's arrays will be computed. During an export that is the export's target.
namespace samebits::ops {

bool is_cpu(Device device);
bool is_cuda(Device device);
bool is_webgpu(Device device);

}  // namespace samebits::ops
