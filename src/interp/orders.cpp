#include "interp/orders.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "graph/orders.h"

namespace samebits::interp {
namespace {

void grow(std::vector<std::byte>& bytes, size_t size) {
  if (bytes.size() < size) bytes.resize(size);
}

/// Computes `width` neighbouring columns of a Dot, one row at a time.
class DotStrip {
 public:
  DotStrip(DType dtype, DotSizes sizes, size_t width)
      : add_(map_function(Operation::add, dtype, dtype)),
        scale_add_(scale_add_function(dtype)),
        size_(size_of(dtype)),
        sizes_(sizes),
        width_(width),
        zeros_(width * size_),
        chain_(zeros_),
        segment_(zeros_),
        segments_(Operation::add, dtype, width) {}

  void compute(const std::byte* row, const std::byte* columns, std::byte* result) {
    segments_.clear();
    for (int64_t first = 0; first < sizes_.depth; first += kDotSegment) {
      compute_segment(row, columns, first);
      segments_.push(segment_.data());
    }
    segments_.total(result);
    add_(result, result, zeros_.data(), nullptr, width_);
  }

 private:
  void compute_segment(const std::byte* row, const std::byte* columns, int64_t first) {
    compute_chain(row, columns, first);
    segment_ = chain_;
    const int64_t end = std::min(first + kDotSegment, sizes_.depth);
    for (int64_t k = first + kDotChain; k < end; k += kDotChain) {
      compute_chain(row, columns, k);
      add_(segment_.data(), segment_.data(), chain_.data(), nullptr, width_);
    }
  }

  void compute_chain(const std::byte* row, const std::byte* columns, int64_t first) {
    chain_ = zeros_;
    const int64_t end = std::min(first + kDotChain, sizes_.depth);
    for (int64_t k = first; k < end; ++k) {
      scale_add_(chain_.data(), row + (k * size_), columns + (k * sizes_.columns * size_),
                 chain_.data(), width_);
    }
  }

  MapFunction add_;
  MapFunction scale_add_;
  size_t size_;
  DotSizes sizes_;
  size_t width_;
  std::vector<std::byte> zeros_;
  std::vector<std::byte> chain_;
  std::vector<std::byte> segment_;
  Tree segments_;
};

}  // namespace

Bits start_of(Operation operation, DType dtype) {
  return operation == Operation::add ? 0 : identity_of(operation, dtype);
}

Tree::Tree(Operation operation, DType dtype, size_t width)
    : combine_(map_function(operation, dtype, dtype)),
      identity_(identity_of(operation, dtype)),
      size_(size_of(dtype)),
      width_(width),
      bytes_(width * size_) {}

size_t Tree::subtree_count() const { return std::popcount(count_); }

void Tree::push(const void* item) {
  const size_t depth = subtree_count();
  grow(subtrees_, (depth + 1) * bytes_);
  std::byte* right = &subtrees_[depth * bytes_];
  std::memcpy(right, item, bytes_);
  // Each carry of the count joins two subtrees of one size.
  for (int carries = std::countr_one(count_++); carries > 0; --carries) {
    std::byte* const left = right - bytes_;
    combine_(left, left, right, nullptr, width_);
    right = left;
  }
}

void Tree::total(void* result) const {
  fill(result, size_, identity_, width_);
  for (size_t i = subtree_count(); i-- > 0;) combine_(result, subtree(i), result, nullptr, width_);
}

Reduction::Reduction(Operation operation, DType dtype)
    : combine_(map_function(operation, dtype, dtype)),
      identity_(identity_of(operation, dtype)),
      size_(size_of(dtype)),
      lanes_(operation, dtype, kSumLanes),
      item_(kSumLanes * size_),
      start_(size_) {
  fill(start_.data(), size_, start_of(operation, dtype), 1);
}

void Reduction::push(const std::byte* elements, int64_t count) {
  for (; count >= kSumLanes; count -= kSumLanes, elements += item_.size()) lanes_.push(elements);
  if (count == 0) return;
  fill(item_.data(), size_, identity_, kSumLanes);
  std::memcpy(item_.data(), elements, count * size_);
  lanes_.push(item_.data());
}

void Reduction::finish(void* result) {
  std::byte* const lanes = item_.data();
  lanes_.total(lanes);
  lanes_.clear();
  for (size_t half = kSumLanes / 2; half > 0; half /= 2) {
    combine_(lanes, lanes, lanes + (half * size_), nullptr, half);
  }
  combine_(result, lanes, start_.data(), nullptr, 1);
}

Scan::Scan(Operation operation, DType dtype, size_t width)
    : combine_(map_function(operation, dtype, dtype)),
      width_(width),
      bytes_(width * size_of(dtype)),
      tree_(operation, dtype, width),
      prefixes_(bytes_) {
  tree_.total(prefixes_.data());
}

void Scan::push(const void* item) {
  // The last subtree now holds x[i - l + 1 .. i], and the one before it ends at i - l.
  tree_.push(item);
  const size_t last = tree_.subtree_count() - 1;
  grow(prefixes_, (last + 2) * bytes_);
  std::byte* const before = &prefixes_[last * bytes_];
  combine_(before + bytes_, before, tree_.subtree(last), nullptr, width_);
}

void dot(DType dtype, DotSizes sizes, const std::byte* a, const std::byte* b, std::byte* result) {
  // Strips keep their part of b in the cache from one row to the next. They change no bit.
  constexpr int64_t kStripWidth = 256;
  const size_t size = size_of(dtype);
  for (int64_t column = 0; column < sizes.columns; column += kStripWidth) {
    DotStrip strip(dtype, sizes, std::min(kStripWidth, sizes.columns - column));
    for (int64_t row = 0; row < sizes.rows; ++row) {
      strip.compute(a + (row * sizes.depth * size), b + (column * size),
                    result + (((row * sizes.columns) + column) * size));
    }
  }
}

}  // namespace samebits::interp
