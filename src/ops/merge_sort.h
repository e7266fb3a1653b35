#pragma once

#include "ops/word.h"

namespace samebits::ops {

/// The bytes of a *run*: as many as one kernel sorts in registers.
inline constexpr int64_t kRunBytes = 4096;

/// The `count` least of each row of a matrix of unsigned words, ascending.
Word least_words(const Word& words, int64_t count);

}  // namespace samebits::ops
