#pragma once

#include <vector>

#include "emit/ptx/frame.h"

namespace samebits::ptx {

/// An `accumulate` of products, as `fma`s into the variables `totals`. Each total takes its own
/// products in order. Between totals the order is free, and decides how often the assembler has to
/// read one bank of registers twice, which costs a cycle.
void emit_products(Frame& frame, ValueId id, const std::vector<Operand>& totals);

}  // namespace samebits::ptx
