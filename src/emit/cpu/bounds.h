#pragma once

#include "emit/cpu/offsets.h"

namespace samebits::cpu {

/// The index of a `bound`, or the 32-bit word that it is a cast of, if that serves as well.
ValueId narrowest_index(const Function& function, ValueId bound);

/// One element of a `bound`: the index where it is in range, and elsewhere 0 and a fault.
Vector bounded(Function& function, const Instruction& bound, const Digits& digits,
               const Vector& index);

}  // namespace samebits::cpu
