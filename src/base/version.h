#pragma once

#include <string_view>

namespace samebits {

/// That of docs/numerics.md.
inline constexpr int kNumericsVersion = 1;

/// "0.1.0+3f9a0c1b77de": builds with equal fingerprints generate equal code.
std::string_view compiler_fingerprint();

}  // namespace samebits
