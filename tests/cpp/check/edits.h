#pragma once

#include <random>

#include "tile/tile.h"

/// Ways to change a kernel or a fusion, for better or worse.
namespace samebits::edits {

/// The `occurrence`th instruction with that opcode, counting through all stages.
Instruction& find(Kernel& kernel, Opcode opcode, int occurrence = 0);

/// Its position in the first stage.
ValueId id_of(Kernel& kernel, Opcode opcode, int occurrence = 0);

/// Takes that instruction out. Its users get its first operand.
void remove(Kernel& kernel, Opcode opcode, int occurrence = 0);

/// Moves an instruction to position `to`, and renumbers the operands.
void move(Stage& stage, ValueId from, ValueId to);

/// One small change, which may or may not alter what the kernel computes. Its Nest stays.
void mutate(Kernel& kernel, std::mt19937& random);

/// One small change to the Nest.
void mutate(Nest& nest, std::mt19937& random);

/// Overwrites one number anywhere in the kernel with an absurd one.
void damage(Kernel& kernel, std::mt19937& random);
void damage(Nest& nest, std::mt19937& random);

}  // namespace samebits::edits
