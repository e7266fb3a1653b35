#include "check/regions.h"

#include <algorithm>
#include <utility>

#include "check/access.h"
#include "check/affine.h"
#include "check/nest_form.h"
#include "check/obligation.h"

namespace samebits::checker {
namespace {

using enum Obligation;

bool is_open(const Scope& scope, ValueId start) {
  return std::ranges::find(scope.levels(), start, &Level::start) != scope.levels().end();
}

/// The number that the loops above `depth` count together.
Affine counter_of(const Scope& scope, size_t depth) {
  std::vector<VariableId> digits;
  for (size_t level = scope.grid_depth(); level < depth; ++level) {
    digits.push_back(scope.levels()[level].variable);
  }
  return radix_of(digits, scope.stage().variables);
}

/// The least step for which step * cell is at least `a` on the cell's variables.
int64_t step_along(const Affine& a, const Affine& cell) {
  int64_t step = 0;
  for (const AffineTerm& digit : cell.terms) {
    step = std::max(step, ceiling_of(coefficient_of(a, digit.variable), digit.coefficient));
  }
  return step;
}

/// The least function of the cell, and of variables outside it, that dominates `a`.
Affine linear_bound(const Affine& a, const Point& cell) {
  Affine bound = a;
  for (const Affine& coordinate : cell) {
    bound = without(std::move(bound), variables_of(coordinate));
    add_to(bound, coordinate, step_along(a, coordinate));
  }
  return bound;
}

}  // namespace

size_t Content::scope_depth(const Scope& scope, const Instruction& write) const {
  if (region_.space == Space::scratch) return 0;
  VariableSet writers = set_of(write.variables);
  for (size_t index = region_.ring ? 1 : 0; index < write.cell.size(); ++index) {
    writers |= variables_of(write.cell[index]);
  }
  size_t depth = scope.grid_depth();
  while (depth < scope.levels().size() && !writers[scope.levels()[depth].variable]) ++depth;
  return depth;
}

VariableSet Content::check_cells(const Scope& scope, const Point& cell, const VariableSet& leaders,
                                 const VariableSet& varies, size_t depth) const {
  const size_t first = region_.ring ? 1 : 0;
  for (size_t index = first; index < cell.size(); ++index) {
    const int64_t extent = region_.dimensions[index].extent;
    require(scope.most_anywhere(cell[index]) < extent, bounds, "a cell may lie outside the region");
    require(radix_span(cell[index], scope.stage().variables) == extent, coverage,
            "it does not write each cell once");
  }
  // Each block has a shared region of its own, and each cluster a cluster region.
  VariableSet owners;
  if (region_.space != Space::scratch) owners |= scope.all(VariableKind::grid);
  if (region_.space == Space::shared) owners |= scope.all(VariableKind::cluster);
  const VariableSet acting =
      scope.counters(depth) | scope.thread_bits() | (varies & scope.all(VariableKind::unrolled));
  const VariableSet writers =
      leaders | check_one_writer(std::span(cell).subspan(first), leaders, acting & ~owners, true);
  require((writers & owners).none(), coverage, "it leaves cells to blocks that do not share them");
  return writers;
}

void Content::write(const Scope& scope, const Instruction& write, const Point& cell, Fact fact,
                    const VariableSet& varies) {
  require(!is_complete(), race, "the region has another writer");
  require(writes_ == 0 || stage_ == &scope.stage(), race, "the ring belongs to another stage");
  require(scope.nest().expressions[fact.expression].dtype == write.dtype, value,
          "its dtype is not its operand's");
  stage_ = &scope.stage();
  const size_t depth = scope_depth(scope, write);
  const VariableSet leaders = set_of(write.variables);
  const VariableSet writers = check_cells(scope, cell, leaders, varies, depth);
  for (const VariableId leader : write.variables) fact.substitute(leader, 0);
  require(is_subset(fact.variables(~AxisSet{0}) & scope.all(VariableKind::unrolled), writers),
          value, "its value depends on a register that is not in the cell");
  for (size_t index = scope.levels().size(); index-- > (region_.ring ? 0 : depth);) {
    const Level& level = scope.levels()[index];
    require(level.leave == nullptr, coverage, "its loop may be left early");
    if (index < depth) continue;
    if (level.axis != kNone) allow_skipped(scope, level, without(level.limit, leaders), cell, fact);
  }
  if (++writes_ == 2) {
    continue_ring(scope, cell, fact, depth);
    return;
  }
  if (region_.ring) start_ring(scope, cell[0], depth);
  if (depth > 0) scope_ = scope.levels()[depth - 1].start;
  if (depth < scope.levels().size()) writer_loop_ = scope.levels()[depth].start;
  infer(cell, fact);
}

/// Weakens the fact until it says nothing of the cells that a writer's limit leaves unwritten.
void Content::allow_skipped(const Scope& scope, const Level& level, const Affine& limit,
                            const Point& cell, Fact& fact) {
  const AxisId axis = level.axis;
  if (scope.always_passes(limit, axis)) return;
  require(!region_.ring, pipeline, "a limit may leave a part of a slot unwritten");
  if (!contains(fact.axes, axis)) {
    fact.set(axis, linear_bound(limit, cell));
    added_axes_ |= axis_bit(axis);
  }
  require(dominates(fact.at(axis), limit), coverage, "a limit may skip cells that are needed");
  const bool past_the_whole_row =
      fact.kind == FactKind::prefix && fact.at(axis).constant > limit.constant;
  if (!past_the_whole_row) fact.padded &= ~axis_bit(axis);
}

void Content::infer(const Point& cell, const Fact& fact) {
  VariableSet digits;
  for (const Affine& coordinate : cell) digits |= variables_of(coordinate);
  base_ = fact;
  steps_.resize(std::bit_width(fact.axes));
  for_each_axis(fact.axes, [&](AxisId axis) {
    const Affine& coordinate = fact.at(axis);
    require(linear_bound(coordinate, cell) == coordinate, value,
            "the point is not a linear function of the cell");
    base_.set(axis, without(coordinate, digits));
    for (const Affine& along : cell) steps_[axis].push_back(step_along(coordinate, along));
  });
}

Fact Content::at(const Point& cell) const {
  auto point = std::make_shared<Point>(steps_.size());
  for_each_axis(base_.axes, [&](AxisId axis) {
    (*point)[axis] = base_.at(axis);
    for (size_t index = 0; index < cell.size(); ++index) {
      add_to((*point)[axis], cell[index], steps_[axis][index]);
    }
  });
  Fact fact = base_;
  fact.point = std::move(point);
  return fact;
}

Fact Content::read(const Scope& scope, const Point& cell) {
  require(writes_ > 0, race, "the region has not been written");
  if (region_.space == Space::scratch) {
    require(stage_ != &scope.stage(), race, "scratch is read in the stage that writes it");
  } else {
    require(stage_ == &scope.stage(), race, "the region belongs to another stage");
    require(region_.ring || (is_open(scope, scope_) && !is_open(scope, writer_loop_)), race,
            "the region is not whole in this scope");
  }
  if (region_.ring) check_ring_read(scope, cell[0]);
  for (size_t index = region_.ring ? 1 : 0; index < cell.size(); ++index) {
    require(scope.most_here(cell[index]) < region_.dimensions[index].extent, bounds,
            "a cell may lie outside the region");
  }
  was_read_ = true;
  Fact fact = at(cell);
  for_each_axis(added_axes_, [&](AxisId axis) {
    if (scope.in_range(fact.at(axis), axis)) fact.forget(axis);
  });
  return fact;
}

void Content::start_ring(const Scope& scope, const Affine& sequence, size_t depth) {
  const Affine counter = counter_of(scope, depth);
  require(sequence == counter, pipeline, "the prologue does not fill slots 0, 1, ... in turn");
  for (size_t index = scope.grid_depth(); index < depth; ++index) {
    const Level& level = scope.levels()[index];
    require(level.axis == kNone || scope.always_passes(level.limit, level.axis), pipeline,
            "a limit may cut the prologue short");
    ring_.prologue = level.start;
  }
  ring_.ahead = plus(scope.most_anywhere(counter), 1);
}

/// Takes the loops above `depth` as the main loops, and shows that they act as one loop: that the
/// values of their counter which pass each limit are 0, 1, ... up to some point.
void Content::enter_main_loops(const Scope& scope, size_t depth) {
  require(depth > scope.grid_depth(), pipeline, "the ring has no main loop");
  const ValueId body = scope.levels()[depth - 1].start;
  require(ring_.body == kNone || ring_.body == body, pipeline, "the ring has other main loops");
  const ValueId outermost = scope.levels()[scope.grid_depth()].start;
  require(outermost > scope_ && !is_open(scope, writer_loop_), pipeline,
          "the main loops do not follow the prologue");
  ring_.body = body;
  counter_ = counter_of(scope, depth);
  for (size_t index = scope.grid_depth(); index < depth; ++index) {
    const Level& level = scope.levels()[index];
    if (level.axis == kNone) continue;
    require(linear_bound(level.limit, {counter_of(scope, index + 1)}) == level.limit, pipeline,
            "a limit may leave gaps in the ring's sequence");
  }
}

void Content::continue_ring(const Scope& scope, const Point& cell, const Fact& fact, size_t depth) {
  enter_main_loops(scope, depth);
  Affine due = counter_;
  due.constant = ring_.ahead;
  require(cell[0] == due, pipeline, "it does not fill the slot that follows the last one");
  require(fact.kind == base_.kind && fact.expression == base_.expression &&
              fact.axes == base_.axes && fact.steps == base_.steps,
          value, "the ring's two writes give different contents");
  if (ring_.ahead == 1) {
    // A prologue of one slot does not show how the point moves with the sequence number.
    for_each_axis(fact.axes, [&](AxisId axis) {
      steps_[axis][0] = std::max<int64_t>(fact.at(axis).constant - base_.at(axis).constant, 0);
    });
  }
  at(cell).merge_point(fact);
  const AxisSet padded = fact.padding == base_.padding ? fact.padded & base_.padded : 0;
  require(!was_read_ || padded == base_.padded, value, "the ring's two writes are padded unalike");
  base_.padded = padded;
}

void Content::check_ring_read(const Scope& scope, const Affine& sequence) {
  if (ring_.body == kNone) {
    // Before the second write, the main loops are those that the sequence number counts.
    require(ring_.ahead > 1, pipeline, "the ring's content is not known yet");
    size_t depth = scope.levels().size();
    while (depth > 0 && coefficient_of(sequence, scope.levels()[depth - 1].variable) == 0) --depth;
    enter_main_loops(scope, depth);
  }
  require(is_open(scope, ring_.body) && sequence == counter_, pipeline,
          "it does not read the slot of the main loops' iteration");
}

}  // namespace samebits::checker
