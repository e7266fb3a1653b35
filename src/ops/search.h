#pragma once

#include <functional>
#include <initializer_list>
#include <optional>

#include "ops/word.h"

/// Loops over positions that come from data, and the binary search that is made of one.
namespace samebits::ops {

/// A dtype that holds the sum of two positions in an axis of this extent.
constexpr DType position_dtype(int64_t extent) {
  return extent < int64_t{1} << 30 ? DType::int32 : DType::int64;
}

/// Each element's position along the last axis of the shape.
Word positions_in(const Shape& shape, DType dtype, Device device);

/// A gather. The table's other extents are those of `positions`, or 1.
Word read_at(const Word& table, const Word& positions, int axis);

/// A loop with one state. Unlike the body of a `fold`, its body is written for all steps at once,
/// along a new leading axis, and must keep its reads in range.
class CountedLoop {
 public:
  /// `sources` are all else that the body is computed from.
  CountedLoop(int64_t steps, const Word& initial, std::initializer_list<Word> sources);

  [[nodiscard]] const Word& state() const { return state_; }
  /// `factor` times the number of the step.
  [[nodiscard]] Word counter(DType dtype, int64_t factor = 1) const;
  /// The same value at every step. It broadcasts to the state.
  [[nodiscard]] Word constant(const Word& x) const;
  /// What the body can read from: the array with a step axis of extent 1.
  [[nodiscard]] static Word table(const Word& x);

  /// The state after the last step. With `counts`, each element takes only that many steps, and
  /// the others cost nothing.
  [[nodiscard]] Word result(const Word& next, const std::optional<Word>& counts = {}) const;

 private:
  Word state_;
  Word step_;
};

/// The positions from `first` to before `last`, of which there are at most `most`.
struct SearchRange {
  Word first;
  Word last;
  int64_t most = 1;
  /// If given, the search gives `first` at once where this is false.
  std::optional<Word> is_needed;
};

/// The first position of the range at which `precedes` fails, or else its end, if it holds up to
/// some position and no further. If not, some position that is the same on every device. An empty
/// range asks it about the position before, or about 0.
Word partition_point(const SearchRange& range, std::initializer_list<Word> sources,
                     const std::function<Word(const CountedLoop&, const Word& position)>& precedes);

/// For each value, how many elements along the last axis of `sorted` are below it under
/// `comparison`. The other extents of `sorted` are those of `values`, or 1.
Word count_below(const Word& sorted, const Word& values, Operation comparison = Operation::less);

}  // namespace samebits::ops
