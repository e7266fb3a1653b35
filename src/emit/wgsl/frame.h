#pragma once

#include <functional>
#include <vector>

#include "emit/wgsl/floats.h"
#include "emit/wgsl/indices.h"

namespace samebits::wgsl {

/// One stage while it is emitted: its code so far, and the names of its values.
class Frame {
 public:
  Frame(const Kernel& kernel, const Stage& stage, const Profile& profile);
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  [[nodiscard]] const Instruction& instruction(ValueId id) const { return stage.instructions[id]; }
  [[nodiscard]] const Expression& expression(ValueId id) const {
    return kernel.nest.expressions[instruction(id).expression];
  }

  /// A value's element at the current position.
  Element& at(ValueId id) { return tiles[id][unroller.position(id)]; }
  Element& operand(ValueId id, size_t which) { return at(instruction(id).operands.at(which)); }
  /// The same with one register variable set to `value`.
  Element operand_where(ValueId id, size_t which, VariableId variable, int64_t value);
  /// The value of the `operand` atom in an instruction's formula and guard, or nothing.
  Name operand_atom(ValueId id);

  /// What `make` returns at each position of instruction `shape`.
  Tile gather(ValueId shape, const std::function<Element()>& make);
  Tile operand_tile(ValueId id, size_t which, ValueId shape) {
    return gather(shape, [&] { return operand(id, which); });
  }
  void define(ValueId id, const std::function<Element()>& make) { tiles[id] = gather(id, make); }

  /// Instruction `id`'s operation, on tiles of one size. `source` is the dtype of the last.
  Tile apply(ValueId id, DType source, const std::vector<Tile>& operands);
  /// The element of the lane whose number is `lane`, an expression of the own `lane`.
  Element shuffle(DType dtype, const Element& element, std::string_view lane);

  const Kernel& kernel;
  const Stage& stage;
  const Profile& profile;
  Code code;
  Unroller unroller;
  Indices indices;
  Floats floats;
  std::vector<Tile> tiles;
};

}  // namespace samebits::wgsl
