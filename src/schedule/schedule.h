#pragma once

#include "schedule/knobs.h"
#include "tile/profile.h"
#include "tile/tile.h"

namespace samebits {

struct ScheduleOptions {
  bool plain = false;       ///< The simplest schedule: one lane for each row, and nothing shared.
  bool early_loads = true;  ///< Run the load scheduler.
  Knobs knobs;
};

/// Writes a Tile program for a Nest. The choices rest on the ranges of its sizes, so any launch
/// that the parameters allow is valid.
Kernel schedule(const Nest& nest, const Profile& profile, ScheduleOptions options = {});

}  // namespace samebits
