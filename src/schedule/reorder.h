#pragma once

#include <span>
#include <vector>

#include "tile/tile.h"

namespace samebits::scheduling {

/// Whether an instruction only gives a value.
bool is_pure(Opcode opcode);

/// The listed instructions in that order, with their operands renumbered.
std::vector<Instruction> rearranged(std::vector<Instruction> instructions,
                                    std::span<const ValueId> order);

/// The load scheduler. Within each run of pure instructions, loads go first, then the work that
/// does not wait for them, then the rest. Nothing crosses a store, barrier, wait, fault or loop
/// boundary.
void issue_loads_early(Stage& stage);

}  // namespace samebits::scheduling
