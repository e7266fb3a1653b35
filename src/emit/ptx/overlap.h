#pragma once

#include "emit/ptx/frame.h"

/// From Hopper on, a short kernel's blocks start while the kernel before it still runs. Each thread
/// then waits for that kernel to end, before it reads or writes any global memory. So kernels still
/// end in order, and only the launch and the prefetches overlap.
namespace samebits::ptx {

/// Whether the stage is emitted that way. Only then may it be launched that way.
bool starts_early(const Kernel& kernel, const Stage& stage, int architecture);

/// If the stage starts early: prefetches its inputs, waits, and lets the next kernel start.
void await_earlier_kernels(Frame& frame);

}  // namespace samebits::ptx
