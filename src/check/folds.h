#pragma once

#include "check/fact.h"
#include "check/scope.h"

/// The rules of inference for reductions, dots and scans: one function for each opcode, from the
/// facts of its operands to the fact of its result. `fold` is the expression that it claims.
namespace samebits::checker {

Fact infer_pad(const Scope& scope, const Instruction& pad, Fact operand);
Fact infer_reduce(const Scope& scope, const Instruction& reduce, const Fact& operand);
/// The fact of the accumulator's `total`. `factor` is operand 2, if there is one.
Fact infer_accumulate(const Scope& scope, const Instruction& accumulate, const Fact& operand,
                      const Fact* factor);
Fact infer_multiply(const Scope& scope, const Instruction& multiply, Fact left, Fact right);
Fact infer_decay(const Scope& scope, const Instruction& decay, Fact term, const Fact& factor);
Fact infer_total(const Scope& scope, const Instruction& total, Fact accumulated);
Fact infer_finish(const Scope& scope, const Instruction& finish, const Fact& operand);

Fact infer_identity(const Scope& scope, const Instruction& identity);
Fact infer_choose(const Scope& scope, const Instruction& choose, const Fact& low, const Fact& high);
Fact infer_combine(const Scope& scope, const Instruction& combine, const Fact& before,
                   const Fact& block);
Fact infer_prefix(const Scope& scope, const Instruction& prefix, const Fact& operand);
Fact infer_previous(const Scope& scope, const Instruction& previous, Fact prefix);

}  // namespace samebits::checker
