#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "emit/cpu/offsets.h"
#include "emit/cpu/word_pairs.h"

namespace samebits::cpu {

/// The elements of a tile: one for each value of its register variables, the first fastest.
class Elements {
 public:
  Elements(const Stage& stage, const VariableSet& variables);
  [[nodiscard]] size_t count() const { return count_; }
  [[nodiscard]] size_t number_of(const Digits& digits) const;
  /// The digits of other variables are zero.
  [[nodiscard]] Digits digits_of(size_t number) const;
  [[nodiscard]] std::vector<Digits> all() const;

 private:
  struct Place {
    VariableId variable;
    int64_t extent;
  };
  std::vector<Place> places_;
  size_t variable_count_;
  size_t count_ = 1;
};

/// The values of a stage. Those without effects are computed when they are first asked for, depth
/// first and a few elements at a time: few registers are live, and the elements hide each other's
/// latency.
class Values {
 public:
  explicit Values(Function& function);

  [[nodiscard]] const VariableSet& variation(ValueId value) const { return variation_[value]; }
  [[nodiscard]] const Elements& elements(ValueId value) const { return tiles_[value].elements; }
  [[nodiscard]] bool is_uniform(ValueId value) const { return (variation_[value] & lanes_).none(); }
  /// How many elements should be asked for together.
  [[nodiscard]] size_t batch() const { return batch_; }

  std::vector<Vector> get(ValueId value, std::span<const Digits> places);
  Vector get(ValueId value, const Digits& digits) { return get(value, std::span(&digits, 1))[0]; }
  void set(ValueId value, const Digits& digits, const Vector& element);
  void set_all(ValueId value, std::span<const Vector> tile);

  /// Computes what the instructions from `first` to `position` still owe to later ones, which
  /// cannot ask for it from inside a loop or after a barrier.
  void settle(ValueId first, ValueId position);
  /// Lets these instructions be emitted again.
  void forget(ValueId first, ValueId end);

  /// Forgets afterwards what `body` computes, so it may be in a branch.
  template <typename Body>
  void apart(Body body) {
    std::vector<Tile> before = tiles_;
    body();
    tiles_ = std::move(before);
  }

  [[nodiscard]] bool is_pair_maximum(ValueId value) const {
    return !tiles_[value].pairs.folded.empty();
  }
  /// The upper word of such a maximum, which is about half the work.
  Vector greatest_high(ValueId value, const Digits& digits);

 private:
  struct Tile {
    Elements elements;
    std::vector<Vector> computed;
    size_t depth = 0;
    ValueId last_user = 0;
    PairMaximum pairs;
  };
  /// Elements of one value that are wanted. A fold over registers advances a few steps at a time.
  struct Demand {
    ValueId value;
    std::vector<Digits> places;
    int64_t step = 0;
    std::vector<std::vector<Vector>> subtotals;  ///< For each place, the oldest first.
  };

  Vector& slot(ValueId value, const Digits& digits);
  Vector& operand(const Instruction& instruction, size_t which, const Digits& digits);
  [[nodiscard]] bool is_register(VariableId variable) const;
  [[nodiscard]] bool folds_registers(const Instruction& instruction) const;
  [[nodiscard]] int64_t last_step(const Demand& demand) const;
  std::optional<Demand> missing(const Demand& demand);
  bool advance_fold(Demand& demand);
  Vector word_of(const PairMaximum& pairs, ValueId words, const Digits& digits);
  Vector greatest_pair(ValueId value, const Digits& digits);
  void compute(ValueId value, const Digits& digits);
  /// The site of a `position` or a `test`.
  Site site(ValueId value, const Digits& digits);
  Vector evaluate(ValueId value, const Digits& digits);
  Vector across_lanes(const Instruction& instruction, const Digits& digits);
  Vector choose(const Instruction& instruction, const Digits& digits);
  Vector pad(const Instruction& instruction, const Digits& digits, const Vector& source);
  Vector leaf(const Instruction& instruction);

  Function& function_;
  const std::vector<Instruction>& instructions_;
  std::vector<VariableSet> variation_;
  std::vector<bool> canonical_;
  VariableSet lanes_;
  std::vector<Tile> tiles_;
  size_t batch_;
};

/// What a fold starts from, and what pads it: the identity, but +0 for a float sum.
Vector neutral(Code& code, Operation operation, DType dtype);

}  // namespace samebits::cpu
