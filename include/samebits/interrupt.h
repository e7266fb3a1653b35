#pragma once

namespace samebits {

/// Sets a function, or none, that is called before each launch and each step of compiling, on
/// whichever thread does that work. What it throws abandons the evaluation and reaches its caller.
/// Every array still works afterwards.
void set_interrupt_check(void (*check)());

}  // namespace samebits
