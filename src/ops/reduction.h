#pragma once

#include <vector>

#include "ops/arguments.h"
#include "ops/word.h"

namespace samebits::ops {

/// Some axes of a shape that are to be folded away. Several axes flatten in logical order.
class Reduction {
 public:
  Reduction(Name name, const Shape& shape, const Axes& axes);

  /// The number of elements in each fold.
  [[nodiscard]] int64_t count() const { return count_; }
  /// Refuses folds of no elements.
  void require_elements() const;

  /// `x` with the folded axes merged into the last one.
  [[nodiscard]] Word rows(const Word& x) const;
  /// One value for each row. A sum or a product may be of no elements.
  [[nodiscard]] Word fold(Operation operation, const Word& x) const;
  [[nodiscard]] Word sum(const Word& x) const { return fold(Operation::add, x); }
  [[nodiscard]] Word max(const Word& x) const { return fold(Operation::maximum, x); }
  [[nodiscard]] Word mean(const Word& x) const;

  /// Gives each element its row's value.
  [[nodiscard]] Word spread(const Word& folded) const;
  /// Narrows the rows' values and gives them the shape that users see.
  [[nodiscard]] Array result(const Word& folded, DType dtype, bool keepdims) const;

 private:
  Name name_;
  Shape shape_;
  std::vector<int> axes_;
  std::vector<int> kept_;
  int64_t count_ = 1;
};

}  // namespace samebits::ops
