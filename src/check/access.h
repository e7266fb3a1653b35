#pragma once

#include "check/fact.h"
#include "check/scope.h"

/// The obligations of loads and stores. Points and cells are `Scope::simplified`.
namespace samebits::checker {

/// Shows that each of `axes` is masked or in range.
void check_in_domain(const Scope& scope, const Point& point, AxisSet axes, AxisSet mask);

/// Shows the claim that tile.h makes for an access's `count`, about the point, the mask, and the
/// formula and guard. Returns the variables of a run.
VariableSet check_run(const Scope& scope, const Instruction& access, const Point& point,
                      const Formula& formula, std::span<const Formula> guard, bool in_registers);

/// Shows that the cells of a `copy` are a run like the one that it loads.
void check_run_of_cells(const Instruction& copy, const Region& region, const Point& point,
                        const Point& cell, const VariableSet& run);

/// Shows that an instruction acts once for each of its `places`: that the variables in `acting`
/// are its leaders or tell places apart, and that no variable does both or serves two coordinates.
/// Returns the variables of the places.
VariableSet check_one_writer(std::span<const Affine> places, const VariableSet& leaders,
                             const VariableSet& acting, bool is_region);

/// Shows that a store writes each element of its output once, with the right value.
void check_store(const Scope& scope, const Instruction& store, const Point& point, Fact stored,
                 const VariableSet& varies);

}  // namespace samebits::checker
