#pragma once

#include "check/fact.h"
#include "check/scope.h"

/// The facts of the values that loops carry. A `carry` keeps the fact of its state, without the
/// step axis. By induction, it holds the state before step k whenever its loop's variable becomes
/// k: its operand is the initial value, and its `update` is the next one.
namespace samebits::checker {

/// `axes` are those that the claimed state depends on.
Fact infer_carry(const Scope& scope, const Instruction& carry, AxisSet axes, const Fact& initial);
Fact infer_current(const Scope& scope, const Instruction& current, Fact carried);
void check_update(const Scope& scope, const Instruction& update, Fact carried, const Fact& next);
/// For an update that `check_update` has accepted, in a loop that may end after `count` steps:
/// shows that later steps would leave the state as it is. `counted` are the axes that the count's
/// expression depends on.
void check_skipped_steps(const Scope& scope, const Instruction& update, Fact carried,
                         const Fact& count, AxisSet counted);

}  // namespace samebits::checker
