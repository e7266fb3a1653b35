// A merge sort that only gathers. Batcher's bitonic network sorts each run. Each pass then merges
// neighbouring sequences: a search along the merge path finds the elements of each run of the
// result, and the network's last stages put them in order.

#include "ops/merge_sort.h"

#include <samebits/ops.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "graph/lazy.h"
#include "ops/scalars.h"
#include "ops/search.h"
#include "ops/views.h"

namespace samebits::ops {
namespace {

/// Works on the runs of a (rows, runs, length) array, with one axis for each bit of a position.
class Network {
 public:
  Network(const Shape& runs, Device device) : runs_(runs), shape_{runs[0], runs[1]} {
    const int bits = std::countr_zero(static_cast<uint64_t>(runs[2]));
    shape_.resize(2 + bits, 2);
    const Array truth = lazy::constant(1, DType::bool_, {}, device);
    for (size_t axis = shape_.size(); axis-- > 2;) {
      View spread = identity_view(shape_.size());
      spread.coordinates.erase(spread.coordinates.begin() + static_cast<ptrdiff_t>(axis));
      View pairs = identity_view(shape_.size() - 1);
      pairs.coordinates.insert(pairs.coordinates.begin() + static_cast<ptrdiff_t>(axis),
                               coordinate(shape_.size() - 1));
      const Word is_set(lazy::view(truth, shape_, {{}, {affine(coordinate(axis), 1, -1)}}));
      bits_.push_back({std::move(pairs), std::move(spread), is_set});
    }
  }

  /// Sorts ever longer pieces, which ascend and descend in turn.
  [[nodiscard]] Word sort(const Word& runs) const {
    Word x(lazy::reshape(runs.array(), shape_));
    for (size_t level = 1; level < bits_.size(); ++level) {
      for (size_t bit = level; bit-- > 0;) {
        x = exchange(x, bits_[bit], bits_[bit].is_set ^ bits_[level].is_set);
      }
    }
    return merge(x);
  }

  /// Sorts runs that rise and then fall.
  [[nodiscard]] Word merge(const Word& runs) const {
    Word x(lazy::reshape(runs.array(), shape_));
    for (size_t bit = bits_.size(); bit-- > 0;) x = exchange(x, bits_[bit], bits_[bit].is_set);
    return Word(lazy::reshape(x.array(), runs_));
  }

 private:
  struct Bit {
    View pairs;   ///< Moves its axis to the end.
    View spread;  ///< Gives both elements of a pair its fold.
    Word is_set;
  };

  [[nodiscard]] Word exchange(const Word& x, const Bit& bit, const Word& takes_larger) const {
    const Array pairs = view_of(x.array(), shape_, bit.pairs);
    const auto fold = [&](Operation operation) {
      return Word(lazy::view(lazy::reduce(operation, pairs), shape_, bit.spread));
    };
    return select(takes_larger, fold(Operation::maximum), fold(Operation::minimum));
  }

  Shape runs_;
  Shape shape_;
  std::vector<Bit> bits_;  ///< The lowest first.
};

/// Finds what the runs of a (rows, runs, length) array hold after a pass.
class MergePaths {
 public:
  MergePaths(const Shape& runs, Device device)
      : shape_(runs),
        ends_{runs[0], runs[1], 2},
        total_(runs[1] * runs[2]),
        in_run_(positions_in(runs, position_dtype(total_), device)),
        run_(Word(lazy::reshape(lazy::iota(runs[1], in_run_.dtype(), device), {runs[1], 1})) *
             runs[2]),
        last_of_run_(run_ + (runs[2] - 1)),
        cut_(at(run_, ends_) + (positions_in(ends_, run_.dtype(), device) * runs[2])) {}

  /// Each row has sorted sequences of `width` elements, of which the last may be shorter. Gives
  /// each run the elements that it has once these are merged in pairs: those of the first sequence
  /// rising, and then those of the second falling.
  [[nodiscard]] Word gather(const Word& runs, int64_t width) const {
    const Word words(lazy::reshape(runs.array(), {shape_[0], 1, total_}));
    const Word whole = run_.parameter(width);
    const Word end = run_.parameter(total_);
    const Word start = run_ & run_.parameter(-2 * width);
    const Word middle = minimum(start + whole, end);
    const Word in_second = minimum(whole, end - middle);

    // How far the first sequence has been used up, at both ends of each run.
    const Word middles = at(middle, ends_);
    const auto comes_first = [&](const CountedLoop& loop, const Word& position) {
      const Word table = CountedLoop::table(words);
      const Word rival = loop.constant(middles + cut_ - 1) - position;
      return read_at(table, position, 3) <=
             read_at(table, minimum(rival, rival.parameter(total_ - 1)), 3);
    };
    const Word used = partition_point(
        {maximum(at(start, ends_), cut_ - at(in_second, ends_)), minimum(cut_, middles), width},
        {words}, comes_first);

    const auto used_at = [&](int64_t side) {
      return Word(lazy::view(used.array(), shape_, {{coordinate(0), coordinate(1), {side, {}}}}));
    };
    const Word rising = used_at(0) + in_run_;
    const Word falling = at(middle + last_of_run_, shape_) - rising;
    return read_at(words, select(rising < used_at(1), rising, falling), 2);
  }

 private:
  static Word at(const Word& x, const Shape& shape) { return Word(broadcast_to(x.array(), shape)); }

  Shape shape_;
  Shape ends_;
  int64_t total_;
  Word in_run_;
  Word run_;  ///< Where each starts.
  Word last_of_run_;
  Word cut_;  ///< Where each starts, and where it ends.
};

}  // namespace

// A longer run saves passes over memory. A shorter one has less code to compile, and more threads.
int64_t run_length(DType dtype, int64_t size) {
  constexpr int64_t kLargeSort = int64_t{1} << 20;
  return (size < kLargeSort ? 1024 : 4096) / static_cast<int64_t>(size_of(dtype));
}

Word sorted_runs(const Word& runs) {
  return Network(runs.shape(), runs.array().device()).sort(runs);
}

Word least_words(const Word& words, int64_t count) {
  const int64_t rows = words.shape()[0];
  const int64_t given = words.shape()[1];
  if (rows == 0 || count == 0 || given == 1) return Word(slice_axis(words.array(), 1, 0, count));
  const int64_t length = std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(given))),
                                  run_length(words.dtype(), rows * given));
  const int64_t runs = ((given - 1) / length) + 1;
  const int64_t total = runs * length;
  const Network network({rows, runs, length}, words.array().device());
  const auto greatest = static_cast<uint64_t>(greatest_of(words.dtype()));
  Word sorted = network.sort(Word(pad(words.array(), {{0, 0}, {0, total - given}}, greatest)));
  if (runs > 2 && 4 * count <= length) {
    const Array candidates = slice_axis(sorted.array(), 2, 0, count);
    return least_words(Word(lazy::reshape(candidates, {rows, runs * count})), count);
  }
  if (runs > 1) {
    const MergePaths paths(sorted.shape(), words.array().device());
    for (int64_t width = length; width < total; width *= 2) {
      sorted = network.merge(paths.gather(sorted, width));
    }
  }
  return Word(slice_axis(lazy::reshape(sorted.array(), {rows, total}), 1, 0, count));
}

}  // namespace samebits::ops
