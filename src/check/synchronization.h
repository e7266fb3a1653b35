#pragma once

#include "check/regions.h"

/// Shows that the accesses to regions are ordered. That barriers are reached by all of their
/// threads has been shown already. Both functions keep `place` at the instruction in hand.
namespace samebits::checker {

/// On every path, a barrier lies between a write and a read of a shared or cluster region, and
/// between a read and the next write.
void check_barriers(const Kernel& kernel, const Stage& stage, ValueId& place);

/// Each slot of ring `slot` has landed and is visible before it is read, is released before it is
/// filled again, and no copy outlives the block.
void check_ring(const Kernel& kernel, const Stage& stage, uint32_t slot, const RingLoops& loops,
                ValueId& place);

}  // namespace samebits::checker
