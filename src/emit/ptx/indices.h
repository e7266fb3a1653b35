#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "emit/ptx/code.h"
#include "emit/ptx/layout.h"
#include "emit/unroller.h"

namespace samebits::ptx {

/// An integer as a register plus a constant. Register variables end up in the constant, so all the
/// positions of a tile share the register.
struct Offset {
  Operand base;  ///< Empty for zero.
  int64_t constant = 0;
  int64_t divisor = 0;  ///< The base is a multiple of this; 0 if there is no base.
  bool moves = false;   ///< The base depends on a loop's counter.
};

/// A stage's variables, and the integer functions of them: coordinates, masks, guards, addresses.
/// Each is computed for the current values of the register variables, which `unroll` sets.
class Indices : public Unroller {
 public:
  Indices(Code& code, const Kernel& kernel, const Stage& stage, const Slots& slots);

  /// Of coordinates, formulas and loop counters.
  [[nodiscard]] Width width() const { return width_; }

  /// Gives a grid variable its 32-bit register, or a loop variable its register of `width()`.
  void bind(VariableId variable, const Operand& value) { bound_[variable] = value; }
  [[nodiscard]] const Operand& bound(VariableId variable) const { return bound_[variable]; }

  /// How many values a `grid` or `loop` gives its variable: an immediate, or a register.
  Operand count(const Instruction& scope);
  /// How many of a loop's iterations end within its axis.
  Operand whole_count(const Instruction& loop);
  /// Says that the code from here on runs only in such iterations, or with null takes that back.
  void assume_whole(const Instruction* loop) { whole_loop_ = loop; }

  Operand size(Size size, Width width);
  /// Sign-extends or wraps.
  Operand resize(const Operand& value, Width from, Width to);
  /// The whole of an offset of `width()`, in a register.
  Operand total(const Offset& offset);
  /// The same for a coordinate.
  Operand value_of(const Affine& coordinate);

  /// `operand` is the 64-bit value of the formula's `operand` atom, if it has one.
  Offset evaluate(const Formula& formula, const Point& point, const Operand& operand = {});
  /// In elements from the region's start.
  Offset cell(const Region& region, std::span<const Affine> cell, Width width);

  // These give conditions.
  Operand below(const Affine& coordinate, AxisId axis);
  Operand in_mask(const Instruction& instruction);
  Operand holds(std::span<const Formula> guard, const Point& point, const Operand& operand = {});
  /// For an affine guard at a point that may lie outside the domain.
  Operand holds_widely(std::span<const Formula> guard, const Point& point);
  /// Whether it holds for all values of the register variables.
  Operand holds_throughout(std::span<const Formula> guard, const Point& point,
                           std::span<const VariableId> variables);
  Operand all_zero(std::span<const VariableId> variables);

 private:
  struct Product {
    Operand left;
    Operand right;
    bool moves = false;
  };
  /// constant + multiples of variables + products. Arithmetic on it wraps.
  struct Sum {
    int64_t constant = 0;
    std::map<VariableId, int64_t> variables;  ///< No register variables.
    std::vector<Product> products;
    int64_t products_divisor = 0;
  };
  /// Saturates at the ends of int64.
  struct Range {
    int64_t least = 0;
    int64_t most = 0;
  };

  Operand count_steps(const Instruction& scope, bool only_whole);
  [[nodiscard]] bool is_in_whole_step(const Affine& coordinate, AxisId axis) const;
  [[nodiscard]] Range range(const Sum& sum) const;
  void add(Sum& sum, const Affine& affine, int64_t factor) const;
  void add(Sum& sum, const Offset& offset, Size factor);
  [[nodiscard]] Sum sum_of(const Affine& affine) const;
  Sum sum_of(const Formula& formula, const Point& point, const Operand& operand);
  Offset quotient(const Quotient& quotient, const Point& point, const Operand& operand);
  Operand divide(const Operand& dividend, Size divisor);
  /// The part that stays the same in every loop, with the constant, and the part that moves.
  [[nodiscard]] std::array<Sum, 2> split(const Sum& sum) const;
  Offset compute(const Sum& sum, Width width);
  void add_bit_fields(std::vector<Product>& products, const Sum& sum, bool of_cluster, Width width);
  [[nodiscard]] int bit_of(VariableId variable) const;
  Operand bit_source(bool of_cluster);

  Code& code_;
  const Nest& nest_;
  const Stage& stage_;
  uint32_t first_argument_;
  std::vector<Operand> bound_;
  Width width_;
  const Instruction* whole_loop_ = nullptr;
};

}  // namespace samebits::ptx
