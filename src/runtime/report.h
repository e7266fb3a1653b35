#pragma once

#include <samebits/runtime.h>

#include "runtime/backend.h"
#include "tile/plan.h"

namespace samebits {

/// What `explain` says about one step.
KernelReport report(const Backend& backend, const Checked& checked, const Plan& plan,
                    const Step& step);

}  // namespace samebits
