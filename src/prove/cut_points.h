#pragma once

#include "prove/smt.h"

namespace samebits::smt {

/// The terms' values at some random point where the premise holds. Empty if none is found.
std::vector<uint64_t> sample_of(Term premise, std::vector<Term> terms);

/// A bool that can be true if `premise & violation` can, and that a solver refutes far sooner where
/// the violation compares two long chains of the same functions.
///
/// Calls that agree on random samples become one variable, and it becomes a further violation that
/// their arguments differ. By induction they are equal otherwise. So the samples only guess: a
/// wrong guess makes the result satisfiable.
Term with_cut_points(Term premise, Term violation);

}  // namespace samebits::smt
