#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "interp/primitives.h"

/// The three orders of docs/numerics.md, and the tree that they are made of. An *item* is a run of
/// `width` words, which are folded side by side.
namespace samebits::interp {

/// What a fold starts from and ends with: the identity, but +0 for a float sum.
Bits start_of(Operation operation, DType dtype);

/// A binary tree over neighbours, built from the left. A missing right half is left out.
class Tree {
 public:
  Tree(Operation operation, DType dtype, size_t width);

  void clear() { count_ = 0; }
  void push(const void* item);
  /// Writes the whole tree's total: the identity if it is empty.
  void total(void* result) const;

  /// The items so far form one complete subtree for each set bit of their count, largest first.
  [[nodiscard]] size_t subtree_count() const;
  [[nodiscard]] const std::byte* subtree(size_t i) const { return &subtrees_[i * bytes_]; }

 private:
  MapFunction combine_;
  Bits identity_;
  size_t size_;
  size_t width_;
  size_t bytes_;
  uint64_t count_ = 0;
  std::vector<std::byte> subtrees_;
};

/// The order of sums and products: element i belongs to lane i mod 64, each lane is a tree, and the
/// lanes fold in halves.
class Reduction {
 public:
  Reduction(Operation operation, DType dtype);

  /// Takes the next elements. Only the last run before `finish` may end within the 64 lanes.
  void push(const std::byte* elements, int64_t count);
  /// Writes the result, and starts again.
  void finish(void* result);

 private:
  MapFunction combine_;
  Bits identity_;
  size_t size_;
  Tree lanes_;
  std::vector<std::byte> item_;
  std::vector<std::byte> start_;
};

/// The order of scans (Brent-Kung): with one-based i and l its lowest set bit,
/// y[i] = y[i - l] + tree(x[i - l + 1 .. i]), where y[0] is the identity.
class Scan {
 public:
  Scan(Operation operation, DType dtype, size_t width);

  void clear() { tree_.clear(); }
  /// Takes x[i].
  void push(const void* item);
  /// y[i], for the i items so far.
  [[nodiscard]] const std::byte* prefix() const {
    return &prefixes_[tree_.subtree_count() * bytes_];
  }

 private:
  MapFunction combine_;
  size_t width_;
  size_t bytes_;
  Tree tree_;
  std::vector<std::byte> prefixes_;  ///< y[0], then y at the end of each of the tree's subtrees.
};

struct DotSizes {
  int64_t rows = 0;
  int64_t depth = 0;
  int64_t columns = 0;
};

/// The product of two row-major matrices, in the order of Dot: chains of ascending fmas from +0,
/// whose totals add left to right within a segment; a tree over the segments; then +0.
void dot(DType dtype, DotSizes sizes, const std::byte* a, const std::byte* b, std::byte* result);

}  // namespace samebits::interp
