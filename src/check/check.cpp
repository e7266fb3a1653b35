#include "check/check.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "check/access.h"
#include "check/affine.h"
#include "check/carries.h"
#include "check/folds.h"
#include "check/form.h"
#include "check/nest_form.h"
#include "check/obligation.h"
#include "check/queues.h"
#include "check/regions.h"
#include "check/synchronization.h"
#include "tile/words.h"

namespace samebits {
namespace checker {
namespace {

using enum Obligation;

/// The most elements that one instruction may unroll into.
constexpr int64_t kMaxUnrolled = int64_t{1} << 16;

std::string_view text_of(Opcode opcode) {
  return opcode <= kLastOpcode ? words::word(words::kOpcodes, opcode) : "unknown";
}

/// One forward pass over each stage, which infers a Fact for each value from those of its operands.
class KernelChecker {
 public:
  KernelChecker(const Kernel& kernel, const Profile& profile)
      : kernel_(kernel), nest_(kernel.nest), profile_(profile), stored_(nest_.outputs.size()) {}

  void run() {
    dependencies_ = check_nest_form(nest_);
    check_declarations(kernel_);
    for (const Region& region : kernel_.regions) contents_.emplace_back(region);
    for (const Stage& stage : kernel_.stages) {
      stage_ = &stage;
      check_stage(stage);
    }
    stage_ = nullptr;
    require(std::ranges::all_of(contents_, &Content::is_complete), form, "a region has no writer");
    require(std::ranges::count(stored_, false) == 0, coverage, "an output has no store");
  }

  [[nodiscard]] std::string place() const {
    std::string text = fmt::format("kernel {}", kernel_.name);
    if (stage_ == nullptr) return text;
    text += fmt::format(", stage {}", stage_ - kernel_.stages.data());
    if (id_ >= stage_->instructions.size()) return text;
    return text +
           fmt::format(", instruction {} ({})", id_, text_of(stage_->instructions[id_].opcode));
  }

  [[nodiscard]] std::vector<std::string> obligations() const {
    std::vector<std::string> names;
    for (size_t index = 0; index < arose_.size(); ++index) {
      if (arose_[index]) names.emplace_back(name_of(static_cast<Obligation>(index)));
    }
    return names;
  }

 private:
  void note(Obligation obligation) { arose_.set(static_cast<size_t>(obligation)); }

  void check_stage(const Stage& stage) {
    for (const Obligation always : {form, resources, bounds, overflow, coverage, value})
      note(always);
    check_stage_form(kernel_, stage, profile_, id_);
    varies_ = variation(stage);
    facts_.assign(stage.instructions.size(), {});
    rings_.clear();
    Scope scope(nest_, stage);
    for (id_ = 0; id_ < stage.instructions.size(); ++id_) {
      const Instruction& instruction = stage.instructions[id_];
      Fact fact = infer(scope, instruction);
      require(fact.kind == FactKind::none ||
                  instruction.dtype == nest_.expressions[fact.expression].dtype,
              value, "its dtype is not its expression's");
      check_unrolling(scope, instruction);
      facts_[id_] = std::move(fact);
    }
    check_barriers(kernel_, stage, id_);
    check_queues(kernel_, stage, id_);
    for (const uint32_t slot : rings_) {
      id_ = kNone;
      require(contents_[slot].is_complete(), pipeline, "a ring is not filled in a main loop");
      check_ring(kernel_, stage, slot, contents_[slot].ring_loops(), id_);
    }
  }

  void check_unrolling(const Scope& scope, const Instruction& instruction) const {
    const VariableSet registers = varies_[id_] & scope.all(VariableKind::unrolled);
    const ValueId first = instruction.operands[0];
    if (registers.none() || (first != kNone && is_subset(registers, varies_[first]))) return;
    int64_t elements = 1;
    for (VariableId id = 0; id < scope.stage().variables.size(); ++id) {
      if (registers[id]) elements = times(elements, scope.variable(id).extent);
      require(elements <= kMaxUnrolled, resources, "it unrolls into too many elements");
    }
  }

  Fact infer(Scope& scope, const Instruction& instruction) {
    const auto operand = [&](int position) -> const Fact& {
      return facts_[instruction.operands.at(position)];
    };
    switch (instruction.opcode) {
      case Opcode::grid:
      case Opcode::loop: scope.open(id_); break;
      case Opcode::end: scope.close(); break;
      case Opcode::leave: check_leave(scope, instruction); break;
      case Opcode::constant: return element(instruction, ExpressionKind::constant);
      case Opcode::scalar: return element(instruction, ExpressionKind::scalar);
      case Opcode::position: return infer_leaf(scope, instruction, ExpressionKind::position);
      case Opcode::test: return infer_leaf(scope, instruction, ExpressionKind::test);
      case Opcode::bound: return infer_leaf(scope, instruction, ExpressionKind::bound);
      case Opcode::load: return infer_load(scope, instruction);
      case Opcode::map: return infer_map(instruction);
      case Opcode::store: store(scope, instruction); break;
      case Opcode::identity: return infer_identity(scope, instruction);
      case Opcode::pad: return infer_pad(scope, instruction, operand(0));
      case Opcode::reduce: return infer_reduce(scope, instruction, operand(0));
      case Opcode::accumulator: break;
      case Opcode::accumulate: {
        // The accumulator keeps the fact for its `total`, which is all that can read it.
        const Fact* factor = instruction.operands[2] == kNone ? nullptr : &operand(2);
        facts_[instruction.operands[0]] = infer_accumulate(scope, instruction, operand(1), factor);
        break;
      }
      case Opcode::decay:
        facts_[instruction.operands[0]] = infer_decay(scope, instruction, operand(1), operand(2));
        break;
      case Opcode::multiply:
        check_operands_of_multiply(scope, instruction);
        facts_[instruction.operands[0]] =
            infer_multiply(scope, instruction, operand(1), operand(2));
        break;
      case Opcode::total: return infer_total(scope, instruction, operand(0));
      case Opcode::finish: note(order); return infer_finish(scope, instruction, operand(0));
      case Opcode::pick: {
        Fact picked = operand(0);
        picked.substitute(instruction.variable, instruction.count);
        return picked;
      }
      case Opcode::exchange: {
        Fact exchanged = operand(0);
        const std::array bits{instruction.variable, instruction.variables[0]};
        exchanged.rename(bits, std::array{bits[1], bits[0]});
        return exchanged;
      }
      case Opcode::choose: return infer_choose(scope, instruction, operand(0), operand(1));
      case Opcode::combine: return infer_combine(scope, instruction, operand(0), operand(1));
      case Opcode::prefix:
        check_look_back(scope, instruction);
        return infer_prefix(scope, instruction, operand(0));
      case Opcode::previous: return infer_previous(scope, instruction, operand(0));
      case Opcode::carry: {
        const ExpressionId state = element(instruction, ExpressionKind::state).expression;
        return infer_carry(scope, instruction, dependencies_[state], operand(0));
      }
      case Opcode::current: return infer_current(scope, instruction, operand(0));
      case Opcode::update: update(scope, instruction); break;
      case Opcode::write: write(scope, instruction, operand(0)); break;
      case Opcode::matrix:
      case Opcode::read:
        return contents_[instruction.slot].read(scope, scope.simplified(instruction.cell));
      case Opcode::copy: write(scope, instruction, infer_load(scope, instruction)); break;
      case Opcode::fetch:
        note(layout);
        write(scope, instruction, infer_load(scope, instruction));
        check_box(scope, instruction, kernel_.regions[instruction.slot]);
        break;
      case Opcode::commit:
      case Opcode::retire:
      case Opcode::fence:
      case Opcode::wait: break;
      case Opcode::barrier: check_uniform(scope, instruction.count == 1); break;
      case Opcode::acquire:
      case Opcode::publish:
      case Opcode::await:
      case Opcode::release:
        note(pipeline);
        check_uniform(scope, true);
        break;
    }
    return {};
  }

  /// The start of a fact about the expression that the instruction claims.
  [[nodiscard]] Fact element(const Instruction& instruction, ExpressionKind kind) const {
    require(instruction.expression < nest_.expressions.size(), form, "it names no expression");
    require(nest_.expressions[instruction.expression].kind == kind, value,
            "its expression is of another kind");
    return {.kind = FactKind::element, .expression = instruction.expression};
  }

  [[nodiscard]] Fact infer_map(const Instruction& map) const {
    Fact result = element(map, ExpressionKind::map);
    const Expression& expression = nest_.expressions[map.expression];
    require(map.operation == expression.operation, value, "its operation is not its expression's");
    for (int position = 0; position < operand_count(map.operation); ++position) {
      const Fact& operand = facts_[map.operands.at(position)];
      require_element(operand, expression.operands.at(position));
      result.merge_point(operand);
      const bool keeps_zero =
          map.operation == Operation::cast || map.operation == Operation::bitcast;
      if (keeps_zero && operand.padding == 0) result.padded = operand.padded;
    }
    return result;
  }

  /// For the instructions that have a point of their own.
  [[nodiscard]] Fact infer_leaf(const Scope& scope, const Instruction& leaf,
                                ExpressionKind kind) const {
    Fact result = element(leaf, kind);
    result.point = std::make_shared<const Point>(scope.simplified(leaf.coordinates));
    const AxisSet axes = result.axes = dependencies_[leaf.expression];
    const Point& point = *result.point;
    for (AxisId axis = 0; axis < point.size(); ++axis) {
      if (contains(axes, axis) || is_zero(point[axis])) continue;
      require(contains(leaf.mask, axis), form, "it has a coordinate that it does not depend on");
      result.axes |= axis_bit(axis);
    }
    const bool has_effect = kind == ExpressionKind::load || kind == ExpressionKind::bound;
    if (has_effect) check_in_domain(scope, point, axes, leaf.mask);

    const ExpressionId index = nest_.expressions[leaf.expression].operands[0];
    require((leaf.operands[0] == kNone) == (index == kNone), value,
            "it has not the operands of its expression");
    if (index != kNone) {
      const Fact& operand = facts_[leaf.operands[0]];
      require_element(operand, index);
      require((operand.axes & ~result.axes) == 0, value, "its operand may be arbitrary");
      result.merge_point(operand);
    }
    return result;
  }

  Fact infer_load(const Scope& scope, const Instruction& load) {
    Fact result = infer_leaf(scope, load, ExpressionKind::load);
    const Expression& expression = nest_.expressions[load.expression];
    const Point point = scope.simplified(load.coordinates);
    const VariableSet run = vector_run(scope, load, point, expression.formula, expression.guard);
    require(load.operands[0] == kNone || (varies_[load.operands[0]] & run).none(), alignment,
            "its index varies along a run");
    if (load.opcode == Opcode::copy) {
      check_run_of_cells(load, kernel_.regions[load.slot], point, scope.simplified(load.cell), run);
    }
    // On each axis the load is masked, and gives zero, or is never out of range.
    result.padded = result.axes;
    return result;
  }

  VariableSet vector_run(const Scope& scope, const Instruction& access, const Point& point,
                         const Formula& formula, std::span<const Formula> guard) {
    if (access.count > 1) note(alignment);
    return check_run(scope, access, point, formula, guard, profile_.target != Target::cpu);
  }

  void update(const Scope& scope, const Instruction& update) const {
    const ValueId carry = update.operands[0];
    const ValueId next = update.operands[1];
    check_update(scope, update, facts_[carry], facts_[next]);
    require(is_subset(varies_[next] & (scope.thread_bits() | scope.all(VariableKind::unrolled)),
                      varies_[carry]),
            value, "its operand has more elements than the carried value");
    const ValueId steps = stage_->instructions[scope.levels().back().start].operands[0];
    if (steps == kNone) return;
    const Fact& count = facts_[steps];
    require(count.kind == FactKind::element, value, "its loop's number of steps is no element");
    check_skipped_steps(scope, update, facts_[carry], count, dependencies_[count.expression]);
  }

  void store(const Scope& scope, const Instruction& store) {
    require(!stored_[store.slot], coverage, "the output has another store");
    stored_[store.slot] = true;
    const Point point = scope.simplified(store.coordinates);
    check_store(scope, store, point, facts_[store.operands[0]], varies_[id_]);
    vector_run(scope, store, point, nest_.outputs[store.slot].offset, {});
  }

  void write(const Scope& scope, const Instruction& write, const Fact& fact) {
    Content& content = contents_[write.slot];
    content.write(scope, write, scope.simplified(write.cell), fact, varies_[id_]);
    note(race);
    if (!kernel_.regions[write.slot].ring) return;
    note(pipeline);
    if (!content.is_complete()) rings_.push_back(write.slot);
  }

  /// Every thread of the block, or of the cluster, comes here equally often.
  void check_uniform(const Scope& scope, bool in_cluster) {
    note(progress);
    VariableSet parties = scope.all(VariableKind::warp);
    if (in_cluster) parties |= scope.all(VariableKind::cluster);
    for (const Level& level : scope.levels()) {
      require((variables_of(level.limit) & parties).none(), progress,
              "a limit may keep some of its threads away");
    }
  }

  /// Whatever it leaves out is for the instructions in its loop to answer for.
  void check_leave(const Scope& scope, const Instruction& leave) const {
    constexpr int64_t kSmall = int64_t{1} << 40;
    std::ignore = element(leave, ExpressionKind::test);
    const VariableSet within_block = scope.thread_bits() | scope.all(VariableKind::unrolled);
    require((varies_[id_] & within_block).none(), progress, "its point differs within a block");
    for (const Formula& condition : nest_.expressions[leave.expression].guard) {
      int64_t reach = 0;
      for (const auto& [coefficient, kind, axis] : condition.terms) {
        require(kind == AtomKind::axis && coefficient.is_constant(), form,
                "its test is not affine");
        reach = plus(reach, times(magnitude(coefficient.value),
                                  scope.most_anywhere(leave.coordinates[axis])));
      }
      require(reach < kSmall, overflow, "its test may not fit 64 bits");
    }
  }

  /// The threads that work together must agree on all that their fragments do not name.
  void check_operands_of_multiply(const Scope& scope, const Instruction& multiply) {
    note(layout);
    require(multiply.expression >= nest_.expressions.size() ||
                nest_.expressions[multiply.expression].tier != Tier::tensor ||
                profile_.tensor_model,
            resources, "the device's tensor cores are not known to follow the model");
    VariableSet named;
    for (const Fragment& fragment : multiply.fragments) named |= variables_of(fragment);
    require((named & set_of(multiply.variables)).none(), form,
            "it runs over a fragment's variable");
    for (size_t position = 1; position <= 2; ++position) {
      const ValueId operand = multiply.operands.at(position);
      const VariableSet others = (varies_[operand] | facts_[operand].variables(~AxisSet{0})) &
                                 ~variables_of(multiply.fragments[position - 1]);
      require((others & named).none(), layout, "an operand varies with another's fragment");
      if (stage_->instructions[operand].opcode != Opcode::matrix) continue;
      check_uniform(scope, false);
      check_descriptor(kernel_, *stage_, multiply, position);
    }
  }

  /// A prefix over the grid waits for other blocks.
  void check_look_back(const Scope& scope, const Instruction& prefix) {
    if (scope.variable(prefix.variable).kind != VariableKind::grid) return;
    note(progress);
    require(scope.stage().ticketed, progress, "it waits for blocks that may not have started");
    const VariableSet within_block = scope.thread_bits() | scope.all(VariableKind::unrolled);
    require((varies_[prefix.operands[0]] & within_block).none(), race,
            "its operand is not the same in the whole block");
  }

  const Kernel& kernel_;
  const Nest& nest_;
  const Profile& profile_;
  std::vector<AxisSet> dependencies_;
  std::vector<Content> contents_;
  std::vector<bool> stored_;
  std::bitset<static_cast<size_t>(progress) + 1> arose_;

  const Stage* stage_ = nullptr;
  ValueId id_ = kNone;
  std::vector<VariableSet> varies_;
  std::vector<Fact> facts_;
  std::vector<uint32_t> rings_;
};

}  // namespace
}  // namespace checker

Checked check(Kernel kernel, const Profile& profile) {
  checker::KernelChecker checker(kernel, profile);
  checker::at_place([&] { checker.run(); }, [&] { return checker.place(); });
  std::vector<std::string> obligations = checker.obligations();
  return {std::move(kernel), profile, std::move(obligations)};
}

}  // namespace samebits
