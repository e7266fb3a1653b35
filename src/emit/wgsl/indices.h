#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "emit/unroller.h"
#include "emit/wgsl/code.h"

namespace samebits::wgsl {

/// A constant plus multiples of names. Arithmetic on it wraps.
struct Sum {
  uint64_t constant = 0;

  std::map<int, uint64_t> thread_bits;
  std::vector<std::pair<Name, uint64_t>> terms;
};

/// The integer functions of a stage's variables, at the current position: coordinates, masks,
/// guards and offsets.
class Indices {
 public:
  Indices(Code& code, const Nest& nest, const Stage& stage, const Unroller& unroller)
      : code_(code),
        nest_(nest),
        stage_(stage),
        unroller_(unroller),
        bound_(stage.variables.size()),
        dtype_(unroller.is_wide() ? DType::int64 : DType::int32) {}

  /// Gives a grid or loop variable its `u32`.
  void bind(VariableId variable, Name value) { bound_[variable] = std::move(value); }
  [[nodiscard]] const Name& bound(VariableId variable) const { return bound_[variable]; }

  Name size(Size size, DType dtype);
  /// `operand` is the int64 value of the formula's `operand` atom, if it has one.
  Sum sum_of(const Formula& formula, const Point& point, const Name& operand = {});
  Sum cell(const Region& region, std::span<const Affine> cell);
  /// The sum's value, wrapped or extended to an integer word.
  Name value(const Sum& sum, DType dtype);

  // These give conditions.
  Name below(const Affine& coordinate, AxisId axis);
  Name in_mask(const Instruction& instruction);
  Name holds(std::span<const Formula> guard, const Point& point, const Name& operand = {});
  /// For an affine guard at a point that may lie outside the domain.
  Name holds_widely(std::span<const Formula> guard, const Point& point);
  Name all_zero(std::span<const VariableId> variables);

 private:
  void add(Sum& sum, const Affine& affine, uint64_t factor);
  void add(Sum& sum, const Name& index, Size factor);
  Name apply(Operation operation, const Name& a, const Name& b, DType dtype);
  Name resized(const Name& value, DType from, DType to);
  [[nodiscard]] int bit_of(VariableId variable) const;

  Code& code_;
  const Nest& nest_;
  const Stage& stage_;
  const Unroller& unroller_;
  std::vector<Name> bound_;
  DType dtype_;
};

}  // namespace samebits::wgsl
