#pragma once

#include <samebits/device.h>

#include <string>
#include <vector>

/// The commands of the `samebits` program. Each prints its result, as JSON if `json` is set.
namespace samebits::cli {

enum ExitStatus : uint8_t { kSuccess = 0, kFailedCheck = 1, kBadInput = 2 };

/// Lists the devices that work on this machine.
ExitStatus list_devices(bool json);

/// Runs a transformer block on each device. Outside the fast tier, unequal digests are a failure.
ExitStatus demo(const std::vector<Device>& devices, Tier tier, bool json);

}  // namespace samebits::cli
