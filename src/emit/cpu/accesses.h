#pragma once

#include <optional>
#include <span>
#include <vector>

#include "emit/cpu/offsets.h"

/// The instructions that touch memory: `load` and `read`, `store` and `write`.
namespace samebits::cpu {

/// `operand` is the value of the formula's `operand` atom, if it has one.
Vector fetch(Function& function, const Instruction& instruction, const Digits& digits,
             const Vector& operand);
void deposit(Function& function, const Instruction& instruction, const Digits& digits,
             const Vector& source);

/// If the lanes of an access are far apart, and register variables run over consecutive elements:
/// the elements of the run that `digits` is in, in memory's order. Those move together, by rows and
/// a transposition, or interleaved if they are stored in pairs or triples. Only a load's run may be
/// masked, and a row's last run may overlap the one before it. Empty for any other access.
std::vector<Digits> transposed_run(Function& function, const Instruction& instruction,
                                   const Digits& digits);
std::vector<Vector> fetch_run(Function& function, const Instruction& instruction,
                              std::span<const Digits> run);
void deposit_run(Function& function, const Instruction& instruction, std::span<const Digits> run,
                 std::span<const Vector> sources);

}  // namespace samebits::cpu
