#pragma once

#include <vector>

#include "emit/wgsl/code.h"
#include "tile/profile.h"
#include "tile/tile.h"

namespace samebits::wgsl {

/// The uniform words come in pairs: two zeros that no driver can know, the fault's word and
/// nothing, and then a pair for each argument, for each scalar, and for each grid instruction's
/// count.
struct UniformPairs {
  UniformPairs(const Nest& nest, const Stage& stage);

  static constexpr uint32_t kZeros = 0;
  static constexpr uint32_t kFault = 1;
  static constexpr uint32_t kArguments = 2;
  uint32_t scalars;
  uint32_t counts;
  uint32_t end;

  /// How many `vec4u`s hold them.
  [[nodiscard]] uint32_t rows() const { return (end + 1) / 2; }
};

/// Makes the pairs depend on the workgroup's z, which is 0. The lavapipe that caps loops walks
/// every path from a branch's condition back to the uniforms, until it meets anything else. Through
/// soft-float on scalars alone, that takes exponential time.
void disguise_uniforms(Code& code, const UniformPairs& pairs);

/// A pair, as a value of that dtype.
Name uniform(Code& code, uint32_t pair, DType dtype);

/// How many windows a buffer of that size has.
uint32_t window_count(const Profile& profile, int64_t bytes);

/// The byte at which each region starts in scratch, and lastly the size of all.
std::vector<int64_t> scratch_offsets(const Kernel& kernel);

}  // namespace samebits::wgsl
