#pragma once

#include <string>

#include "export/browser_plan.h"

namespace samebits::browser {

/// Throws if `path` cannot become an export's folder without harm to what is there.
void check_folder(const std::string& path);

/// Shaders and weights are named by their digests, so writing them cannot harm an earlier export.
/// One rename of the plan then switches to the new one, and the files that only the old plan named
/// are removed. A failure before that removes what was added.
void write_folder(const Plan& plan, const std::string& path);

}  // namespace samebits::browser
