#pragma once

#include <string_view>

#include "emit/ptx/frame.h"

/// Hints to the caches. They change no value, and name only memory that the kernel may read.
namespace samebits::ptx {

/// What follows "ld." for memory that the stage does not write, as its inputs and the scratch that
/// it reads. That is the non-coherent path, unless an earlier kernel may still be writing.
std::string_view read_only_space(const Frame& frame);

/// What follows "ld." for a `load`.
std::string_view load_space(const Frame& frame, ValueId load);

/// Asks the second-level cache for that memory, which lies within one buffer.
void prefetch(Frame& frame, const Operand& address, const Operand& bytes, const Operand& condition);

/// A block that waits for others, or goes over its row again, leaves DRAM idle meanwhile. So it
/// asks the second-level cache for what a later block will read by this load, if that is one run of
/// memory.
void prefetch_for_later_block(Frame& frame, ValueId load);

}  // namespace samebits::ptx
