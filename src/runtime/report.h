#pragma once

#include <samebits/runtime.h>

#include <functional>
#include <span>
#include <string>

#include "check/checked.h"
#include "tile/plan.h"

namespace samebits {

/// What `explain` says about one step, but for the texts and the checks.
KernelReport summary(const Checked& checked, const Plan& plan, const Step& step);

/// Gives the text of a kernel's code.
using SourceOf = std::function<std::string(const Checked&)>;

/// Appends a plan's kernels and its buffers, without names.
void add_reports(const Plan& plan, std::span<const Checked* const> kernels,
                 const SourceOf& source_of, Explanation& explanation);

}  // namespace samebits
