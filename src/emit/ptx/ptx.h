#pragma once

#include <string>

#include "check/checked.h"

namespace samebits {

/// A PTX module with one entry for each stage. `ptx::lay_out` says how to launch them.
std::string emit_ptx(const Checked& checked);

}  // namespace samebits
