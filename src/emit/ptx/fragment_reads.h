#pragma once

#include "emit/ptx/frame.h"

namespace samebits::ptx {

/// Emits a `read` of halves that `mma.sync` multiplies as `ldmatrix`, by which a warp reads up to
/// four squares of 8 x 8 cells at once, transposed if need be. It reads the cells that the threads
/// would. False, with nothing done, unless they lie in aligned runs of 8 as it needs them.
bool read_fragments(Frame& frame, ValueId read);

}  // namespace samebits::ptx
