#pragma once

#include <string>
#include <string_view>

#include "artifact/source.h"
#include "tile/profile.h"

namespace samebits::artifact {

/// A named profile, or the one that is named like a device's.
Profile profile_for_target(std::string_view target);

/// Compiles a Source, and replaces the file at `path` by its artifact.
void write_artifact(const Source& source, const Profile& profile, const std::string& path);

}  // namespace samebits::artifact
