#pragma once

#include <samebits/target.h>

#include <string_view>

#include "check/checked.h"

namespace samebits {

/// Throws for users unless it is one of `target_names()`.
Profile named_profile(std::string_view name);

TargetProfile describe(const Profile& profile);

/// The text of the kernel's code for its own profile.
std::string code_of(const Checked& checked);

/// The profile cut down to what no kernel can do without.
TargetProfile base_needs(const Profile& profile);

/// Adds the dtypes, features and limits that the kernel uses.
void add_needs(const Checked& checked, TargetProfile& needs);

}  // namespace samebits
