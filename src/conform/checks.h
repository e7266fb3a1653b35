#pragma once

#include <samebits/conform.h>

#include <functional>
#include <vector>

#include "conform/registry.h"

namespace samebits::conformance {

/// What the checks of one run share.
struct Suite {
  Device device;
  Types types = kEveryType;  ///< Those that the device has.
  uint64_t seed = 0;
  bool quick = false;
};

struct Check {
  ConformResult result;  ///< Before it has run.
  int64_t steps = 1;     ///< How often it calls `step`, unless it ends early.
  std::function<void(ConformResult& result, const std::function<void()>& step)> run;
};

Check law_check(const Suite& suite, const Law& law, DType dtype);

std::vector<Check> reference_checks(const Suite& suite);
std::vector<Check> law_checks(const Suite& suite);
std::vector<Check> schedule_checks(const Suite& suite);
std::vector<Check> program_checks(const Suite& suite);

/// Fills in its result. An error is a violation, and so is a check without cases.
void run_check(Check& check, const std::function<void()>& step);

/// A seed for one check, which does not depend on what else runs.
uint64_t seed_for(const Suite& suite, const ConformResult& result);

/// Counts the elements as cases. If they differ, it records the first that does as a violation, and
/// returns false.
bool compare(const Column& got, const Column& wanted, std::string_view problem,
             ConformResult& result);

}  // namespace samebits::conformance
