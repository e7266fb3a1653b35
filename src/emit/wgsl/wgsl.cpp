#include "emit/wgsl/wgsl.h"

#include <algorithm>

#include "base/error.h"
#include "emit/observed.h"
#include "emit/wgsl/folds.h"
#include "emit/wgsl/layout.h"
#include "emit/wgsl/memory.h"
#include "emit/wgsl/primitives.h"

namespace samebits::wgsl {
namespace {

class StageEmitter {
 public:
  StageEmitter(const Checked& checked, const Stage& stage, const Placement& placement)
      : frame_(checked.kernel(), stage, checked.profile()),
        code_(frame_.code),
        indices_(frame_.indices),
        pairs_(checked.kernel().nest, stage),
        memory_(frame_, placement),
        folds_(frame_),
        is_observed_(needs_canonical_nan(checked.kernel(), stage)) {}

  Shader shader() {
    const Stage& stage = frame_.stage;
    const int64_t lanes = geometry(stage, VariableKind::lane);
    code_.declare(
        "pairs",
        fmt::format("@group(0) @binding(0) var<uniform> pairs: array<vec4u, {}>;", pairs_.rows()));
    // WGSL does not say which invocations form a subgroup, so theirs is the numbering. A subgroup
    // may hold several warps.
    if (lanes > 1) code_.line("let thread = subgroup * subgroup_size + lane;");
    // Only an index or a count from data makes a shader branch on computed values on such a driver.
    const auto branches = [](const Instruction& each) {
      return each.opcode == Opcode::bound ||
             (each.opcode == Opcode::loop && each.operands[0] != kNone);
    };
    if (frame_.profile.max_iterations <= kCappedIterations &&
        std::ranges::any_of(stage.instructions, branches)) {
      disguise_uniforms(code_, pairs_);
    }
    emit_scope(enter_grid());
    std::vector<Binding> bindings = memory_.bind();
    const std::string signature = fmt::format(
        "@compute @workgroup_size({})\n"
        "fn main(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,\n    "
        "    {})",
        lanes * geometry(stage, VariableKind::warp),
        lanes == 1
            ? "@builtin(local_invocation_index) thread: u32"
            : "@builtin(subgroup_id) subgroup: u32, @builtin(subgroup_size) subgroup_size: u32,\n"
              "        @builtin(subgroup_invocation_id) lane: u32");
    return {code_.text(signature), std::move(bindings)};
  }

 private:
  /// Splits the block's number into the grid variables. Returns the first other instruction.
  ValueId enter_grid() {
    const Nest& nest = frame_.kernel.nest;
    const ValueId digits = pairs_.end - pairs_.counts;
    Name rest = code_.let("group.x + group.y * groups.x");
    for (ValueId id = digits; id-- > 0;) {
      const Instruction& grid = frame_.instruction(id);
      const bool is_fixed = grid.axis == kNone || nest.axes[grid.axis].extent.is_constant();
      const Name count = is_fixed ? word(frame_.unroller.most_values(grid.variable))
                                  : uniform(code_, pairs_.counts + id, DType::uint32);
      if (id == 0) {
        code_.line("if ({} >= {}) {{ return; }}", rest, count);
        indices_.bind(grid.variable, rest);
      } else {
        const Name outer = code_.let("{} / {}", rest, count);
        indices_.bind(grid.variable, code_.let("{} - {} * {}", rest, outer, count));
        rest = outer;
      }
    }
    return digits;
  }

  /// Returns the `end` that closes it.
  ValueId emit_scope(ValueId id) {
    const std::vector<Instruction>& instructions = frame_.stage.instructions;
    for (; id < instructions.size() && instructions[id].opcode != Opcode::end; ++id) {
      if (instructions[id].opcode == Opcode::loop) {
        id = emit_loop(id);
        continue;
      }
      emit(id);
      if (!is_observed_[id]) continue;
      for (Element& element : frame_.tiles[id])
        element = canonical(code_, instructions[id].dtype, element);
    }
    return id;
  }

  ValueId emit_loop(ValueId loop) {
    folds_.open_loop(loop);
    ValueId end = kNone;
    for (int64_t copy = 0; copy < std::max<int64_t>(frame_.instruction(loop).count, 1); ++copy) {
      folds_.start_step(loop, copy);
      end = emit_scope(loop + 1);
    }
    code_.close();
    return end;
  }

  Element pick(ValueId id) {
    const Instruction& pick = frame_.instruction(id);
    const Variable& variable = frame_.stage.variables[pick.variable];
    if (variable.kind == VariableKind::unrolled)
      return frame_.operand_where(id, 0, pick.variable, pick.count);
    return frame_.shuffle(
        pick.dtype, frame_.operand(id, 0),
        fmt::format("lane {}{}u", pick.count == 0 ? "& ~" : "| ", 1 << variable.bit));
  }

  Element simple_element(ValueId id) {
    const Instruction& instruction = frame_.instruction(id);
    const DType dtype = instruction.dtype;
    const Point& point = instruction.coordinates;
    const auto operand = [&](size_t which) { return frame_.operand(id, which).name; };
    switch (instruction.opcode) {
      case Opcode::constant: {
        const Size value = frame_.expression(id).value;
        return value.is_constant() ? constant(code_, dtype, value.value)
                                   : Element{indices_.size(value, dtype)};
      }
      case Opcode::scalar:
        return {uniform(code_, pairs_.scalars + frame_.expression(id).slot, dtype)};
      case Opcode::position:
        return {indices_.value(
            indices_.sum_of(frame_.expression(id).formula, point, frame_.operand_atom(id)), dtype)};
      case Opcode::test:
        return {indices_.holds(frame_.expression(id).guard, point, frame_.operand_atom(id))};
      case Opcode::identity:
        return constant(code_, dtype, identity_of(instruction.operation, dtype));
      case Opcode::pad: {
        const Name padding = constant(code_, dtype, start_of(instruction)).name;
        return {code_.select(indices_.below(point[0], instruction.axis), operand(0), padding)};
      }
      case Opcode::finish:
        if (!finish_adds_zero(frame_.kernel.nest, instruction)) return frame_.operand(id, 0);
        return {code_.let("select({0}, 0u, {0} == SIGN)", operand(0))};
      case Opcode::pick: return pick(id);
      case Opcode::choose: {
        const Name is_low = indices_.all_zero({&instruction.variable, 1});
        if (is_low == kTrue || is_low == kFalse) return frame_.operand(id, is_low == kTrue ? 0 : 1);
        return {code_.select(is_low, operand(0), operand(1))};
      }
      default: internal_error("WebGPU has no such instruction");
    }
  }

  void emit_bound(ValueId id) {
    const Instruction& instruction = frame_.instruction(id);
    const Expression& bound = frame_.expression(id);
    const Name limit = indices_.size(bound.value, DType::uint64);
    Name faults = kFalse;
    frame_.define(id, [&] {
      const Name& index = frame_.operand(id, 0).name;
      const Name outside = code_.let("!less_u64({}, {})", index, limit);
      const Name in_mask = indices_.in_mask(instruction);
      const Name counts = code_.both(in_mask, indices_.holds(bound.guard, instruction.coordinates));
      faults = code_.either(faults, code_.both(outside, counts));
      return Element{code_.select(outside, "vec2u()", index)};
    });
    memory_.raise_fault(faults);
  }

  void emit_map(ValueId id) {
    const Instruction& map = frame_.instruction(id);
    std::vector<Tile> operands(operand_count(map.operation));
    for (size_t i = 0; i < operands.size(); ++i) operands[i] = frame_.operand_tile(id, i, id);
    const DType source = frame_.instruction(map.operands.at(operands.size() - 1)).dtype;
    frame_.tiles[id] = frame_.apply(id, source, operands);
  }

  void emit(ValueId id) {
    switch (frame_.instruction(id).opcode) {
      case Opcode::carry: folds_.carry(id); break;
      case Opcode::current: folds_.current(id); break;
      case Opcode::update: folds_.update(id); break;
      case Opcode::leave: folds_.leave(id); break;

      case Opcode::bound: emit_bound(id); break;
      case Opcode::combine:
      case Opcode::map: emit_map(id); break;
      case Opcode::load: memory_.load(id); break;
      case Opcode::store: memory_.store(id); break;
      case Opcode::write: memory_.write(id); break;
      case Opcode::read: memory_.read(id); break;
      case Opcode::reduce: folds_.reduce(id); break;
      case Opcode::accumulator: folds_.accumulator(id); break;
      case Opcode::decay:
      case Opcode::accumulate: folds_.accumulate(id); break;
      case Opcode::total: folds_.total(id); break;
      case Opcode::prefix: folds_.prefix(id); break;
      case Opcode::previous: folds_.previous(id); break;
      case Opcode::barrier: code_.line("workgroupBarrier();"); break;
      default: frame_.define(id, [&] { return simple_element(id); });
    }
  }

  Frame frame_;
  Code& code_;
  Indices& indices_;
  UniformPairs pairs_;
  Memory memory_;
  Folds folds_;
  std::vector<bool> is_observed_;
};

}  // namespace

std::vector<Shader> emit(const Checked& checked, const Placement& placement) {
  expect(checked.profile().target == Target::webgpu, "the kernel was checked for WebGPU");
  std::vector<Shader> shaders;
  for (const Stage& stage : checked.kernel().stages) {
    shaders.push_back(StageEmitter(checked, stage, placement).shader());
  }
  return shaders;
}

}  // namespace samebits::wgsl
