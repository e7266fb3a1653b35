#pragma once

#include <samebits/runtime.h>

#include <optional>
#include <string>
#include <vector>

#include "conform/values.h"
#include "schedule/schedule.h"

namespace samebits::conformance {

/// One of the many ways to run a program, all of which must give the same bits.
struct Variant {
  std::string name;
  ScheduleOptions options;
  std::optional<int> units;  ///< Schedules as for a device with so many.
  int64_t surplus_blocks = 0;
  int repeats = 1;  ///< How often each kernel is launched, on the same memory.
};

struct GuardedRun {
  Column result;
  std::string damage;  ///< What was written that should not have been, if anything.
};

/// Runs a function of one result, which captures no array. Each buffer lies between bands of poison
/// (before one, where memory has no addresses), and outputs and scratch start as poison.
GuardedRun run_guarded(const Function& function, const std::vector<Array>& arguments,
                       const Variant& variant);

}  // namespace samebits::conformance
