#pragma once

#include "ops/word.h"

namespace samebits::ops {

/// The most words of a *run*, which a warp sorts in its registers, among `size` words in all.
int64_t run_length(DType dtype, int64_t size);

/// Sorts each run of a (rows, runs, length) array of unsigned words. The length is a power of two.
Word sorted_runs(const Word& runs);

/// The `count` least of each row of a matrix of unsigned words, ascending.
Word least_words(const Word& words, int64_t count);

}  // namespace samebits::ops
