#include "emit/ptx/rotation.h"

#include <algorithm>
#include <set>

namespace samebits::ptx {

Rotation::Rotation(Frame& frame) : frame_(frame) {
  std::vector<ValueId> retires;
  for (ValueId id = 0; id < frame.stage.instructions.size() && end_ == kNone; ++id) {
    const Opcode opcode = frame.instruction(id).opcode;
    if (opcode == Opcode::loop) loop_ = id;
    if (opcode == Opcode::retire) retires.push_back(id);
    if (opcode == Opcode::end) end_ = id;
  }
  if (end_ == kNone || retires.size() != 2 || retires[0] < loop_) return;
  host_ = retires[0] - 1;
  ending_ = retires[1];
  rotates_ = frame.instruction(host_).opcode == Opcode::multiply &&
             frame.indices.most_values(frame.instruction(loop_).variable) > 1 && can_move();
}

bool Rotation::can_move() const {
  const auto instructions = std::span(frame_.stage.instructions);
  const auto is_movable = [&](const Instruction& each) {
    const auto awaits_it = [&](const Instruction& other) {
      return other.opcode == Opcode::await && other.slot == each.slot;
    };
    switch (each.opcode) {
      case Opcode::release:
        return std::ranges::none_of(instructions.subspan(loop_, host_ - loop_), awaits_it);
      case Opcode::total: return each.operands[0] > host_;
      case Opcode::decay: return each.operands[0] < loop_;
      case Opcode::test:
      case Opcode::map:
      case Opcode::finish: return true;
      default: return false;
    }
  };
  return std::ranges::all_of(instructions.subspan(ending_ + 1, end_ - ending_ - 1), is_movable);
}

ValueId Rotation::emit_from(ValueId id, const Emit& emit) {
  if (rotates_ && id == host_) {
    emit_host(emit);
    return host_ + 1;
  }
  if (rotates_ && id == ending_) {
    emit_ending(emit);
    return end_;
  }
  if (rotates_ && id == loop_) is_due_ = frame_.code.variable(Width::predicate, kNever);
  emit(id);
  return id;
}

// Each path has its own multiplication. The assembler would wait for one that is under way where
// paths meet.
void Rotation::emit_host(const Emit& emit) {
  Code& code = frame_.code;
  const Operand alone = code.label();
  moved_ = code.label();
  resumed_ = code.label();
  code.branch(alone, code.negation(is_due_));
  code.open_scope();
  emit(ending_);
  emit(host_);
  code.close_scope();
  code.branch(moved_);
  code.place(alone);
  code.open_scope();
  emit(host_);
  emit(host_ + 1);
  code.close_scope();
  code.place(resumed_);
}

void Rotation::emit_ending(const Emit& emit) {
  Code& code = frame_.code;
  std::vector<ValueId> rest = copy_operands();
  for (ValueId id = ending_ + 1; id < end_; ++id) rest.push_back(id);
  const Operand next = code.label();
  code.assign(Width::predicate, is_due_, kAlways);
  code.branch(next);
  code.place(moved_);
  code.open_scope();
  std::ranges::for_each(rest, emit);
  emit(host_ + 1);
  code.close_scope();
  code.branch(resumed_);
  code.place(next);
  emit(end_);

  const Operand done = code.label();
  emit(ending_);
  code.branch(done, code.negation(is_due_));
  code.open_scope();
  std::ranges::for_each(rest, emit);
  code.close_scope();
  code.place(done);
}

std::vector<ValueId> Rotation::copy_operands() {
  const auto copy = [&](Width width, const Operand& value) {
    Operand name = frame_.code.fresh(width);
    frame_.code.assign(width, name, value);
    return name;
  };
  std::set<ValueId> operands;
  for (ValueId id = ending_; id < end_; ++id) {
    for (const ValueId operand : frame_.instruction(id).operands) {
      if (operand > loop_ && operand < ending_) operands.insert(operand);
    }
  }
  std::vector<ValueId> tests;
  for (const ValueId id : operands) {
    const Instruction& operand = frame_.instruction(id);
    if (operand.opcode == Opcode::test && operand.operands[0] == kNone) {
      tests.push_back(id);
    } else if (operand.opcode != Opcode::accumulator) {
      for (Element& element : frame_.elements(id)) {
        element.name =
            copy(element.is_condition ? Width::predicate : width_of(operand.dtype), element.name);
      }
    }
  }
  const VariableId counter = frame_.instruction(loop_).variable;
  frame_.indices.bind(counter, copy(frame_.indices.width(), frame_.indices.bound(counter)));
  return tests;
}

}  // namespace samebits::ptx
