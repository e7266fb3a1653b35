#pragma once

#include <vector>

#include "emit/ptx/primitives.h"

namespace samebits::ptx {

/// An operation that folds words.
struct Fold {
  Operation operation = Operation::add;
  DType dtype = DType::float32;

  [[nodiscard]] Width width() const { return width_of(dtype); }
  Operand operator()(Code& code, const Operand& left, const Operand& right) const {
    return arithmetic(code, operation, dtype, left, right);
  }
  Operand identity(Code& code) const {
    return constant(code, dtype, identity_of(operation, dtype)).name;
  }
  /// The identity, but +0 for a float sum.
  Operand start(Code& code) const {
    return operation == Operation::add ? constant(code, dtype, 0).name : identity(code);
  }
};

/// Folds a loop's values as a binary tree over neighbours, like a binary counter: after n values,
/// level j holds the total of 2^j of them if bit j of n is set. Few levels live in registers, and
/// many in local memory.
///
/// An entry is `totals` words that fold, followed by words that a merged subtree takes from its
/// left half.
class Subtrees {
 public:
  Subtrees(Code& code, Fold fold, int64_t most_values, size_t totals, size_t entry_size);

  /// Adds value number `index`. Returns the entry of the largest subtree that ends with it.
  std::vector<Operand> push(Width width, const Operand& index, const std::vector<Operand>& leaf);
  /// The totals of the tree over the first `count` values, folded onto `Fold::start`.
  std::vector<Operand> total(Width width, const Operand& count);

 private:
  [[nodiscard]] int64_t level_bytes() const;
  void merge(const std::vector<Operand>& left, const std::vector<Operand>& entry,
             const Operand& condition);
  std::vector<Operand> load_level(const Operand& address);
  void store_level(const Operand& address, const std::vector<Operand>& entry);
  void next_level(Width width, const Operand& bits, const Operand& address);

  Code& code_;
  Fold fold_;
  size_t totals_;
  size_t entry_size_;
  std::vector<std::vector<Operand>> levels_;  ///< Empty if they are in local memory.
  Operand local_;
};

}  // namespace samebits::ptx
