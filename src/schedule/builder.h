#pragma once

#include <functional>
#include <map>
#include <vector>

#include "schedule/layout.h"

namespace samebits::scheduling {

/// Writes one stage. An instruction without effects lands in the outermost scope that has all that
/// it needs, so loop-invariant work leaves loops as it is written, and is written once.
class StageBuilder {
 public:
  /// Declares the layout's variables and opens its grid, with `lead` as the fastest parallel axis.
  StageBuilder(const Analysis& analysis, Kernel& kernel, Layout layout, AxisId lead);

  const Analysis& analysis;
  Kernel& kernel;
  Layout layout;  ///< Every digit but the loops has its variable.
  Stage stage;
  /// How to get some expressions at any point, in place of computing them from their operands.
  std::map<ExpressionId, std::function<ValueId(const Point&)>> recipes;
  /// May move an output's elements to other threads, and change the point to match.
  std::function<ValueId(const Output&, ValueId, Point&)> before_store;
  /// Registers of a fragment that no axis counts.
  std::vector<VariableId> idle_registers;

  /// The point of the layout's digits that have variables.
  [[nodiscard]] Point point() const;
  /// Gives a digit its variable: the stage's own for a hardware bit, else a new one.
  void declare(Digit& digit);

  /// Opens a loop over a digit of the axis, and adds it to the coordinate. The loop ends early
  /// where the coordinate has left the axis, or after the most steps that `steps` asks for.
  VariableId open_loop(AxisId axis, Digit digit, Affine& coordinate, ValueId steps = kNone);
  /// Opens a loop that always runs `count` times.
  VariableId open_loop(int64_t count);
  /// Opens the axis's loops, the highest digit first. Returns how many there are.
  int open_loops(AxisId axis, Point& point);
  /// Adds the digits to the coordinate, in the order given: it opens their loops, and declares the
  /// others unless they have variables. Returns how many loops there are.
  int open_digits(AxisId axis, Digits digits, Affine& coordinate);
  void close_loops(int count = 1);

  /// Computes an expression. Those that fold the row must have been given by `provide`.
  ValueId value(ExpressionId expression, const Point& point);
  void provide(ExpressionId expression, const Point& point, ValueId value);
  /// Makes `value`, which is `operand` at `point`, fit to be folded by `fold`.
  ValueId padded(ValueId value, ExpressionId operand, ExpressionId fold, const Point& point);
  ValueId pad(ValueId value, ExpressionId fold, const Affine& coordinate);
  ValueId reduce(ValueId value, ExpressionId fold, VariableId variable,
                 FoldOrder order = FoldOrder::tree);
  ValueId finish(ValueId value, ExpressionId fold);
  /// An instruction that claims `fold`, and has its dtype and operation.
  [[nodiscard]] Instruction for_fold(Opcode opcode, ExpressionId fold,
                                     std::array<ValueId, 3> operands = {kNone, kNone, kNone}) const;

  /// A `load` of the expression, with its mask and its vector claim.
  [[nodiscard]] Instruction load(ExpressionId expression, const Point& point) const;
  void store_outputs(const Point& point, OutputKind kind = OutputKind::beside_row);

  /// A dense region whose dimensions are the digits, the first fastest.
  uint32_t add_region(Space space, DType dtype, const Digits& digits);
  /// Writes from the threads whose other bits are zero.
  void write(uint32_t region, ValueId value, std::vector<Affine> cell);
  ValueId read(uint32_t region, ExpressionId expression, std::vector<Affine> cell);
  void barrier(Space space = Space::shared);
  /// The variables that must be zero so that one thread alone reaches each of these coordinates.
  [[nodiscard]] std::vector<VariableId> leaders(const std::vector<Affine>& coordinates,
                                                Space space) const;

  /// Adds an instruction to the innermost scope.
  ValueId append(Instruction instruction);
  /// Adds an instruction without effects to the outermost scope that it can be in.
  ValueId hoist(Instruction instruction);

  [[nodiscard]] bool is_in_range(AxisId axis, const Affine& coordinate) const;

  /// Adds the stage to the kernel.
  void commit();

 private:
  struct Limit {
    AxisId axis = kNone;
    Affine start;
  };
  struct Scope {
    std::vector<ValueId> body;
    std::map<std::vector<int64_t>, ValueId> values;
  };

  void open_grid(AxisId lead);
  VariableId add_variable(Variable variable);
  ValueId place(Instruction instruction, size_t depth);
  ValueId compute(ExpressionId id, const Point& point);
  [[nodiscard]] std::vector<int64_t> key_of(ExpressionId expression, const Point& point) const;
  [[nodiscard]] int64_t greatest(const Affine& affine) const;
  [[nodiscard]] AxisSet mask_for(AxisSet axes, const Point& point) const;
  void claim_vector(Instruction& instruction, const Access& access) const;

  std::vector<Instruction> instructions_;  ///< In the order of their making.
  std::vector<size_t> instruction_depths_;
  std::vector<size_t> variable_depths_;
  std::vector<Scope> scopes_;
  std::vector<Limit> grid_limits_;
  std::vector<Limit> loop_limits_;  ///< One for each open loop.
};

/// The point with its other coordinates zero.
Point restricted(Point point, AxisSet axes);

/// The cell of a region made by `add_region`: one digit's variable for each dimension.
std::vector<Affine> cell_of(const Digits& digits);

}  // namespace samebits::scheduling
