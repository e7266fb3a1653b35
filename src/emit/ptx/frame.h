#pragma once

#include <functional>
#include <vector>

#include "emit/ptx/elements.h"
#include "emit/ptx/indices.h"
#include "emit/ptx/layout.h"

namespace samebits::ptx {

/// One stage while it is emitted: its code so far, and the registers that hold its values.
class Frame {
 public:
  Frame(const Kernel& kernel, const Layout& layout, size_t stage, int architecture);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  [[nodiscard]] const Instruction& instruction(ValueId id) const { return stage.instructions[id]; }
  [[nodiscard]] const Expression& expression(ValueId id) const {
    return kernel.nest.expressions[instruction(id).expression];
  }
  [[nodiscard]] const Variable& variable(VariableId id) const { return stage.variables[id]; }

  /// The register variables that an instruction varies with, in the order in which they unroll.
  [[nodiscard]] const std::vector<VariableId>& registers(ValueId id) const {
    return indices.registers(id);
  }
  /// A value's elements, in that order.
  std::vector<Element>& elements(ValueId id);
  /// Which of them belongs to the current values of the register variables.
  [[nodiscard]] size_t position(ValueId id) const { return indices.position(id); }
  Element& at(ValueId id) { return elements(id)[position(id)]; }
  /// The current element of an operand of instruction `id`.
  Element& operand(ValueId id, size_t which) { return at(instruction(id).operands.at(which)); }
  /// The same with one register variable set to `value`.
  Element operand_where(ValueId id, size_t which, VariableId variable, int64_t value);
  /// The value of the `operand` atom in an instruction's formula and guard, or nothing.
  Operand operand_atom(ValueId id);

  /// Gives a value the element that `make` returns at each position.
  void define(ValueId id, const std::function<Element()>& make);

  const Kernel& kernel;
  const Layout& layout;
  const Stage& stage;
  const StageLayout& launch;
  const bool starts_early;  ///< As overlap.h describes it.
  Code code;
  Indices indices;
  std::vector<Operand>
      slot_starts;  ///< For each queue, the address of the slot that the role holds.
  Operand
      first_of_warp;  ///< That thread's number, in a form that the assembler knows to be uniform.
  bool in_loop = false;
  Operand has_fault;  ///< A variable: whether some `bound` of the block has raised one.

 private:
  std::vector<std::vector<Element>> elements_;
};

}  // namespace samebits::ptx
