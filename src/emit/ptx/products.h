#pragma once

#include <vector>

#include "emit/ptx/frame.h"

namespace samebits::ptx {

/// The current step of an `accumulate` of products: one `fma` for each total. Their order is free,
/// and decides how often the assembler has to read one bank of registers twice, at a cycle each.
void add_products(Frame& frame, ValueId id, std::vector<Operand>& totals);

}  // namespace samebits::ptx
