#include "emit/cpu/emit.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "emit/cpu/accesses.h"
#include "emit/cpu/bounds.h"
#include "emit/cpu/control.h"
#include "emit/cpu/folds.h"
#include "emit/cpu/runs.h"
#include "emit/cpu/values.h"

namespace samebits::cpu {
namespace {

/// A tile lies inside `axes` if each sum is at least zero. The other axes are shorter than a tile.
struct Rooms {
  std::vector<Sum> needed;
  AxisSet axes = ~AxisSet{0};
  std::vector<Sum> for_lanes;  ///< Those of the sums that belong to `lane_axes`.
  AxisSet lane_axes = 0;
};

void tighten(std::vector<Sum>& conditions, const Sum& room) {
  const auto same = std::ranges::find(conditions, room.terms, &Sum::terms);
  if (same == conditions.end()) {
    conditions.push_back(room);
  } else {
    same->constant = std::min(same->constant, room.constant);
  }
}

VariableSet variables_of(const Instruction& instruction) {
  VariableSet result;
  for (const auto* affines : {&instruction.coordinates, &instruction.cell}) {
    for (const Affine& affine : *affines) {
      for (const AffineTerm& term : affine.terms) result.set(term.variable);
    }
  }
  return result;
}

/// Emits the control flow and the effects of a stage, which ask for the values that they need.
class StageEmitter {
 public:
  StageEmitter(const Kernel& kernel, const Stage& stage, Code& code)
      : function_(kernel, stage, code),
        code_(code),
        stage_(stage),
        instructions_(stage.instructions),
        values_(function_),
        folds_(function_, values_),
        most_values_(most_values_of(kernel.nest, stage)),
        ends_(instructions_.size()) {
    std::vector<ValueId> loops;
    for (ValueId id = 0; id < instructions_.size(); ++id) {
      const Instruction& instruction = instructions_[id];
      if (instruction.opcode == Opcode::grid) grids_ = id + 1;
      if (instruction.opcode == Opcode::loop) loops.push_back(id);
      if (instruction.opcode != Opcode::end) continue;
      ends_[loops.back()] = id;
      loops.pop_back();
    }
  }

  void run() {
    const auto task_word = [&](size_t word) { return fixed_word(code_, function_.task, word); };
    const Register blocks = code_.variable_from(task_word(TaskWords::kBlocks));
    for (ValueId grid = 0; grid < grids_; ++grid) {
      function_.counters[instructions_[grid].variable] =
          code_.variable_from(task_word(TaskWords::first(grid)));
    }
    const Operand done = code_.new_label();
    emit_grid(0, blocks, done);
    code_.place(done);
  }

 private:
  /// The grid is a nest of loops that starts anywhere, and stops after so many blocks.
  void emit_grid(ValueId grid, Register blocks, const Operand& done) {
    if (grid == grids_) {
      emit_body(grids_, static_cast<ValueId>(instructions_.size()));
      increment(code_, blocks, -1);
      jump_if(code_, Comparison::equal, blocks, 0, done);
      return;
    }
    const Register counter = function_.counters[instructions_[grid].variable];
    const Register count = fixed_word(code_, function_.task, TaskWords::count(grid));
    count_up(counter, count, [&] { emit_grid(grid + 1, blocks, done); });
    code_.assign(counter, scalar_constant(code_, 0));
  }

  template <typename Body>
  void count_up(Register counter, const Operand& count, Body body) {
    repeat_while(code_, counter, Comparison::less, count, [&] {
      code_.freeze(counter);
      body();
      increment(code_, counter, 1);
    });
  }

  /// Whether the tile stays in place throughout a body: any loops in it only count steps.
  [[nodiscard]] bool has_one_tile(std::span<const Instruction> body) const {
    AxisSet steps = 0;
    return std::ranges::all_of(body, [&](const Instruction& each) {
      if (each.opcode != Opcode::loop) return (each.mask & steps) == 0;
      if (each.axis == kNone) return false;
      steps |= axis_bit(each.axis);
      return function_.kernel.nest.axes[each.axis].role == AxisRole::step;
    });
  }

  /// Whether a body runs so few times that a second version would not repay its compiling.
  [[nodiscard]] bool is_rare(ValueId first, ValueId end) const {
    constexpr double kFewRuns = 32;
    double runs = 1;
    for (ValueId id = 0; id < end; ++id) {
      if (id < grids_ || ends_[id] >= first)
        runs *= static_cast<double>(most_values_[instructions_[id].variable]);
    }
    return runs <= kFewRuns;
  }

  /// A body with one tile is emitted twice: without masks for the tiles that lie wholly inside
  /// their axes, and out of line for the others. Masks of lanes cost the most, so if there are
  /// other masks too, tiles whose vectors are whole get a third version.
  void emit_body(ValueId first, ValueId end) {
    const std::span body = std::span(instructions_).subspan(first, end - first);
    if (is_in_version_ || !has_one_tile(body)) {
      values_.forget(first, end);
      emit_instructions(first, end);
      return;
    }
    Rooms rooms = least_rooms(body);
    if (!rooms.needed.empty() && is_rare(first, end)) rooms = {.axes = 0};
    const auto emit_version = [&](AxisSet inside) {
      function_.inside = inside;
      is_in_version_ = true;
      emit_body(first, end);
      is_in_version_ = false;
      function_.inside = 0;
    };
    if (rooms.needed.empty()) {
      emit_version(rooms.axes);
      return;
    }
    const auto emit_alone = [&](AxisSet inside) {
      function_.confine(instructions_[first - 1].variable, [&] { emit_version(inside); });
    };
    const auto emit_edges = [&] {
      if (rooms.for_lanes.empty() || rooms.for_lanes.size() == rooms.needed.size()) {
        emit_alone(0);
        return;
      }
      if_all_hold(
          code_, rooms.for_lanes, [&] { emit_alone(rooms.axes & rooms.lane_axes); },
          [&] { emit_alone(0); });
    };
    if_all_hold(code_, rooms.needed, [&] { emit_alone(rooms.axes); }, emit_edges);
  }

  /// For the masks and pads of a body, the room that is left after the last element of a tile.
  Rooms least_rooms(std::span<const Instruction> body) {
    Digits last;
    for (const Variable& variable : stage_.variables) last.push_back(variable.extent - 1);
    Rooms rooms;
    std::vector<std::pair<AxisId, Sum>> all;
    for (const Instruction& instruction : body) {
      const auto note = [&](AxisId axis, const Affine& coordinate) {
        Site site(function_, instruction, last, code_.lanes() - 1);
        const Sum room = site.room(axis, coordinate).base;
        if (room.terms.empty()) {
          if (room.constant < 0) rooms.axes &= ~axis_bit(axis);
          return;
        }
        tighten(rooms.needed, room);
        all.emplace_back(axis, room);
        if (!Site(function_, instruction, last).of(coordinate).is_uniform())
          rooms.lane_axes |= axis_bit(axis);
      };
      if (instruction.opcode == Opcode::pad) note(instruction.axis, instruction.coordinates[0]);
      for (AxisSet rest = instruction.mask; rest != 0; rest &= rest - 1) {
        const auto axis = static_cast<AxisId>(std::countr_zero(rest));
        note(axis, instruction.coordinates[axis]);
      }
    }
    for (const auto& [axis, room] : all) {
      if ((rooms.lane_axes & axis_bit(axis)) != 0) tighten(rooms.for_lanes, room);
    }
    return rooms;
  }

  void emit_instructions(ValueId first, ValueId end) {
    ValueId unsettled = first;
    for (ValueId id = first; id < end; ++id) {
      switch (instructions_[id].opcode) {
        case Opcode::loop:
          values_.settle(unsettled, id);
          emit_loop(id);
          unsettled = id = ends_[id];
          break;
        case Opcode::barrier:
          values_.settle(unsettled, id);
          unsettled = id;
          break;
        case Opcode::bound: emit_bound(id); break;
        case Opcode::store:
        case Opcode::write: emit_deposit(instructions_[id]); break;
        case Opcode::copy:
        case Opcode::commit:
        case Opcode::wait: internal_error("a CPU has no asynchronous copies");
        default: folds_.emit(id); break;
      }
    }
  }

  [[nodiscard]] int64_t most_iterations(ValueId loop) const {
    return stage_.variables[instructions_[loop].variable].extent;
  }

  /// Whether a loop starts where another's limit has passed, and the axis ends only between such
  /// loops.
  [[nodiscard]] bool runs_in_full(ValueId loop, const Affine& start, int64_t step) const {
    const AxisId axis = instructions_[loop].axis;
    const Nest& nest = function_.kernel.nest;
    const int64_t span = step * most_iterations(loop);
    const auto is_whole = [&](const AffineTerm& term) { return term.coefficient % span == 0; };
    if (range_of(nest, nest.axes[axis].extent).divisor % span != 0 || start.constant != 0 ||
        !std::ranges::all_of(start.terms, is_whole)) {
      return false;
    }
    for (ValueId outer = 0; outer < loop; ++outer) {
      const Instruction& limit = instructions_[outer];
      if ((outer < grids_ || ends_[outer] > loop) && limit.axis == axis &&
          limit.coordinates[0] == start)
        return true;
    }
    return false;
  }

  Register iteration_count(ValueId id) {
    const Instruction& loop = instructions_[id];
    if (loop.axis == kNone) return scalar_constant(code_, most_iterations(id));
    Affine start = loop.coordinates[0];
    const auto own = std::ranges::find(start.terms, loop.variable, &AffineTerm::variable);
    const int64_t step = own->coefficient;
    start.terms.erase(own);
    if (runs_in_full(id, start, step)) return scalar_constant(code_, most_iterations(id));
    Sum room = Site(function_, loop, {}).room(loop.axis, start).base;
    room.constant += step;
    const Register reach = scalar(code_, Scalar::maximum, materialize(code_, room), 0);
    return scalar(code_, Scalar::minimum, scalar(code_, Scalar::divide, reach, step),
                  most_iterations(id));
  }

  /// The largest element of a tile of int64, or 0 if all are negative.
  Register most_of(ValueId counts) {
    Vector most = splat(code_, DType::int64, 0);
    const auto include = [&](const Vector& other) {
      most = map(code_, Operation::maximum, DType::int64, most, other);
    };
    std::ranges::for_each(values_.get(counts, values_.elements(counts).all()), include);
    for (int bit = 1; bit < code_.lanes() && !values_.is_uniform(counts); bit *= 2) {
      PerLane partners{};
      for (int lane = 0; lane < code_.lanes(); ++lane) partners[lane] = lane ^ bit;
      include(permute(code_, most, partners));
    }
    return first_lane(code_, most);
  }

  /// Counts the iterations that come before the `leave` fails.
  Register cut_short(ValueId loop, Register most) {
    const Instruction& leave = instructions_[loop + 1];
    const Register counter = code_.variable_from(scalar_constant(code_, 0));
    const Register count = code_.variable_from(most);
    function_.counters[instructions_[loop].variable] = counter;
    count_up(counter, count, [&] {
      const Digits none;
      Site site(function_, leave, none);
      const Predicate goes_on =
          site.where(function_.kernel.nest.expressions[leave.expression].guard);
      const auto stop = [&] { code_.assign(count, counter); };
      if (goes_on.never) stop();
      if_all_hold(code_, goes_on.uniform, [] {}, stop);
    });
    code_.freeze(count);
    return count;
  }

  void emit_loop(ValueId loop) {
    folds_.enter(instructions_[loop].variable);
    Register& count = function_.counts[instructions_[loop].variable];
    count = iteration_count(loop);
    if (const ValueId steps = instructions_[loop].operands[0]; steps != kNone) {
      count = scalar(code_, Scalar::minimum, most_of(steps), count);
    }
    if (instructions_[loop + 1].opcode == Opcode::leave) count = cut_short(loop, count);
    const Register counter = code_.variable_from(scalar_constant(code_, 0));
    function_.counters[instructions_[loop].variable] = counter;
    count_up(counter, count, [&] { emit_body(loop + 1, ends_[loop]); });
  }

  void emit_bound(ValueId id) {
    const ValueId wide = instructions_[id].operands[0];
    const ValueId index = values_.is_uniform(wide) ? wide : narrowest_index(function_, id);
    for (const Digits& digits : values_.elements(id).all()) {
      values_.set(id, digits,
                  bounded(function_, instructions_[id], digits, values_.get(index, digits)));
    }
  }

  void emit_deposit(const Instruction& instruction) {
    const Elements elements(stage_, variables_of(instruction));
    const ValueId source = instruction.operands[0];
    std::vector<Digits> places;  // Those that are in no run.
    for (const Digits& digits : elements.all()) {
      const std::vector<Digits> run = transposed_run(function_, instruction, digits);
      if (run.empty()) {
        places.push_back(digits);
      } else if (run.back() == digits) {
        deposit_run(function_, instruction, run, values_.get(source, run));
      }
    }
    for (std::span rest = places; !rest.empty();) {
      const std::span batch = rest.first(std::min(values_.batch(), rest.size()));
      const std::vector<Vector> sources = values_.get(source, batch);
      for (size_t i = 0; i < batch.size(); ++i)
        deposit(function_, instruction, batch[i], sources[i]);
      rest = rest.subspan(batch.size());
    }
  }

  Function function_;
  Code& code_;
  const Stage& stage_;
  const std::vector<Instruction>& instructions_;
  Values values_;
  Folds folds_;
  std::vector<int64_t> most_values_;
  ValueId grids_ = 0;
  bool is_in_version_ = false;
  std::vector<ValueId> ends_;  ///< For each loop.
};

}  // namespace

int64_t region_offset(const Kernel& kernel, Space space, size_t end) {
  int64_t bytes = 0;
  for (const Region& region : std::span(kernel.regions).first(end)) {
    if (region.space == space) bytes += region_bytes(region);
  }
  return bytes;
}

Assembly emit(const Checked& checked, bool with_text) {
  const Kernel& kernel = checked.kernel();
  expect(checked.profile().target == Target::cpu, "the kernel was checked for a CPU");
  std::vector<Code> functions;
  functions.reserve(kernel.stages.size());
  for (const Stage& stage : kernel.stages) {
    Code& code = functions.emplace_back(static_cast<int>(geometry(stage, VariableKind::lane)));
    StageEmitter(kernel, stage, code).run();
  }
  return assemble(functions, with_text);
}

}  // namespace samebits::cpu
