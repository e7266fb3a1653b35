#pragma once

#include <span>
#include <vector>

#include "emit/cpu/offsets.h"

/// Accesses that move several vectors together.
namespace samebits::cpu {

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
