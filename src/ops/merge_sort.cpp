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

/// Each row has sorted sequences of `width` elements, of which the last may be shorter. Gives each
/// run the elements that it has once these are merged in pairs: those of the first sequence
/// rising, and then those of the second falling.
Word gather_for_merge(const Word& runs, int64_t width) {
  const Shape& shape = runs.shape();
  const int64_t length = shape[2];
  const int64_t total = shape[1] * length;
  const DType dtype = position_dtype(total);
  const Device device = runs.array().device();
  const Word words(lazy::reshape(runs.array(), {shape[0], 1, total}));
  const auto at = [](const Word& x, const Shape& to) { return Word(broadcast_to(x.array(), to)); };

  const Word run = Word(expand_dims(lazy::iota(shape[1], dtype, device), 1)) * length;
  const Word start = run & run.parameter(-2 * width);
  const Word middle = minimum(start + run.parameter(width), run.parameter(total));
  const Word second = minimum(run.parameter(width), run.parameter(total) - middle);

  // How far the first sequence has been used up, at both ends of each run.
  const Shape ends = {shape[0], shape[1], 2};
  const Word cut = at(run, ends) + (positions_in(ends, dtype, device) * length);
  const Word mirror = at(middle - 1, ends) + cut;
  const Word used = partition_point(
      {maximum(at(start, ends), cut - at(second, ends)), minimum(cut, at(middle, ends)), width},
      {words}, [&](const CountedLoop& loop, const Word& position) {
        const Word rival = minimum(loop.constant(mirror) - position, position.parameter(total - 1));
        return CountedLoop::read(words, position, 2) <= CountedLoop::read(words, rival, 2);
      });

  const auto used_at = [&](int end) {
    return at(Word(slice_axis(used.array(), 2, end, 1)), shape);
  };
  const Word rising = used_at(0) + positions_in(shape, dtype, device);
  const Word falling = at(middle + run + (length - 1), shape) - rising;
  return read_at(words, select(rising < used_at(1), rising, falling), 2);
}

}  // namespace

Word least_words(const Word& words, int64_t count) {
  const int64_t rows = words.shape()[0];
  const int64_t given = words.shape()[1];
  if (rows == 0 || count == 0 || given == 1) return Word(slice_axis(words.array(), 1, 0, count));
  const int64_t length = std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(given))),
                                  kRunBytes / static_cast<int64_t>(size_of(words.dtype())));
  const int64_t runs = ((given - 1) / length) + 1;
  const int64_t total = runs * length;
  const Network network({rows, runs, length}, words.array().device());
  const auto greatest = static_cast<uint64_t>(greatest_of(words.dtype()));
  Word sorted = network.sort(Word(pad(words.array(), {{0, 0}, {0, total - given}}, greatest)));
  if (runs > 2 && 4 * count <= length) {
    const Array candidates = slice_axis(sorted.array(), 2, 0, count);
    return least_words(Word(lazy::reshape(candidates, {rows, runs * count})), count);
  }
  for (int64_t width = length; width < total; width *= 2) {
    sorted = network.merge(gather_for_merge(sorted, width));
  }
  return Word(slice_axis(lazy::reshape(sorted.array(), {rows, total}), 1, 0, count));
}

}  // namespace samebits::ops
