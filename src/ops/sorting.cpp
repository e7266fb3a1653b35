#include <samebits/ops.h>
#include <samebits/random.h>
#include <samebits/sorting.h>

#include <bit>

#include "graph/tape.h"
#include "ops/elementwise.h"
#include "ops/merge_sort.h"
#include "ops/ordering.h"
#include "ops/scalars.h"
#include "ops/search.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

void require_ordered(Name name, DType dtype) {
  if (is_complex(dtype)) fail_dtype(name, dtype, "a real dtype with real, imag or abs");
}

/// An array as a matrix whose rows run along one of its axes.
class Rows {
 public:
  Rows(Name name, const Array& x, int axis)
      : axis_(resolve_axis(name, axis, x.ndim())), matrix_(moveaxis(x, axis_, -1)) {
    require_ordered(name, x.dtype());
    others_.assign(matrix_.shape().begin(), matrix_.shape().end() - 1);
    matrix_ = lazy::reshape(matrix_, {element_count(others_), x.shape()[axis_]});
  }

  [[nodiscard]] const Array& matrix() const { return matrix_; }
  [[nodiscard]] int64_t length() const { return matrix_.shape()[1]; }
  [[nodiscard]] Word first_positions(Order order, int64_t count) const {
    return stable_order({sort_key(matrix_, order)}, count);
  }
  [[nodiscard]] Array at(const Word& positions) const {
    return read_at(Word(matrix_), positions, 1).array();
  }

  /// Gives new rows, of any length, the axes of the array.
  [[nodiscard]] Array restore(const Array& rows) const {
    Shape shape = others_;
    shape.push_back(rows.shape()[1]);
    return moveaxis(lazy::reshape(rows, shape), -1, axis_);
  }

 private:
  int axis_;
  Array matrix_;
  Shape others_;
};

/// The true elements in the rows of a matrix, as bits, with their running count for each word.
class Occurrences {
 public:
  static constexpr int64_t kWordBits = 32;

  /// Each row of the words is that row of the first matrix, and then that of the second.
  Occurrences(const Array& first, const Array& second)
      : words_(concat({packed(first), packed(second)}, 1)),
        counts_(
            lazy::scan(Operation::add, ones_in(words_).cast(position_dtype(length())).array())) {}

  /// Of a row, in bits.
  [[nodiscard]] int64_t length() const { return words_.shape()[1] * kWordBits; }
  [[nodiscard]] Array totals() const {
    return slice_axis(counts_.array(), 1, counts_.shape()[1] - 1, 1);
  }

  /// The position of the bit that is set and brings its row's count to `rank`.
  [[nodiscard]] Word find(const Word& rank, const Word& is_needed) const {
    const auto is_short = [&](const CountedLoop& loop, const Word& position) {
      const Word word = position >> std::countr_zero(uint64_t{kWordBits});
      const Word bit = position.cast(DType::uint32) & (kWordBits - 1);
      const Word later = ones_in(read_at(CountedLoop::table(words_), word, 2) >> (bit + 1));
      return read_at(CountedLoop::table(counts_), word, 2) - later.cast(rank.dtype()) <
             loop.constant(rank);
    };
    const Word first = rank.constant(0);
    return partition_point({first, first.parameter(length()), length(), is_needed},
                           {words_, rank, is_needed}, is_short);
  }

 private:
  static Word ones_in(const Word& words) { return apply(Operation::popcount, words); }

  static Array packed(const Array& flags) {
    const int64_t words = ((flags.shape()[1] - 1) / kWordBits) + 1;
    const Shape shape = {flags.shape()[0], words, kWordBits};
    const Array whole = pad(flags, {{0, 0}, {0, (words * kWordBits) - flags.shape()[1]}});
    const Word bits = widen(lazy::reshape(whole, shape))
                      << positions_in(shape, DType::uint32, flags.device());
    return lazy::reduce(Operation::add, bits.array());
  }

  Word words_;
  Word counts_;
};

/// The floats that sorted keys stand for. A key does not tell a zero's sign or a NaN's bits, so
/// the k-th zero of a row is looked up as the k-th of the original, and likewise for NaNs.
Array floats_behind(const Word& sorted, const Rows& rows, Order order) {
  const Array& x = rows.matrix();
  const Shape& shape = x.shape();
  const auto spread = [&](const Array& column) { return Word(broadcast_to(column, shape)); };
  const auto key_of = [&](double value, const Shape& at) {
    const Array one = lazy::constant(bits_of(value, x.dtype()), x.dtype(), {}, x.device());
    return Word(broadcast_to(sort_key(one, order).word.array(), at));
  };
  const Occurrences lost(x == 0, isnan(x));
  const DType dtype = position_dtype(lost.length());

  const Word place = positions_in(shape, dtype, x.device()) + 1;
  const Word before_zeros = count_below(sorted, key_of(0, {shape[0], 1})).cast(dtype);
  const Word is_zero = sorted == key_of(0, shape);
  const Word is_lost = is_zero | (sorted == key_of(kNan, shape));
  const Word rank = place + select(is_zero, 0 - spread(before_zeros.array()),
                                   spread(lost.totals()) - place.parameter(rows.length()));
  const Word found = lost.find(rank, is_lost);
  const Word half = found.parameter(lost.length() / 2);
  const Word original(rows.at(select(found < half, found, found - half)));
  return select(is_lost, original, Word(from_sort_key(sorted, x.dtype(), order))).array();
}

Order order_for(bool descending) { return descending ? Order::descending : Order::ascending; }

}  // namespace

Array sort(const Array& x, int axis, bool descending) {
  const Rows rows("sort", x, axis);
  if (x.size() == 0) return x;
  const Order order = order_for(descending);
  // In a row that fills one run at most, carrying the positions along costs less than looking
  // elements up afterwards.
  // A derivative needs them anyway.
  if (is_float(x.dtype()) &&
      (rows.length() <= run_length(DType::uint64, x.size()) || tape::is_followed(rows.matrix()))) {
    return rows.restore(rows.at(rows.first_positions(order, rows.length())));
  }
  const Word sorted = least_words(sort_key(rows.matrix(), order).word, rows.length());
  return rows.restore(is_float(x.dtype()) ? floats_behind(sorted, rows, order)
                                          : from_sort_key(sorted, x.dtype(), order));
}

Array argsort(const Array& x, int axis, bool descending) {
  const Rows rows("argsort", x, axis);
  return rows.restore(rows.first_positions(order_for(descending), rows.length()).array());
}

TopK top_k(const Array& x, int64_t k, int axis) {
  const Rows rows("top_k", x, axis);
  if (k < 0 || k > rows.length()) {
    fail(ErrorKind::value, "top_k",
         fmt::format("k is {}, and the axis has {} elements", k, rows.length()),
         fmt::format("give a k from 0 to {}", rows.length()));
  }
  const Word positions = rows.first_positions(Order::largest_first, k);
  return {rows.restore(rows.at(positions)), rows.restore(positions.array())};
}

Array searchsorted(const Array& sorted, const Operand& values, Side side,
                   const std::optional<Array>& sorter) {
  constexpr Name kName = "searchsorted";
  if (sorted.ndim() != 1) {
    fail(ErrorKind::value, kName,
         fmt::format("the sorted array has shape {}", shape_text(sorted.shape())),
         "give it one axis");
  }
  if (sorter) {
    require_same_device(kName, sorted, *sorter);
    require_integer(kName, sorter->dtype());
    if (sorter->shape() != sorted.shape()) {
      fail(ErrorKind::value, kName,
           fmt::format("the sorter has shape {}, and the array {}", shape_text(sorter->shape()),
                       shape_text(sorted.shape())),
           "pass the array's argsort");
    }
  }
  const Operand table = sorter ? take(sorted, *sorter) : sorted;
  const DType dtype = common_dtype(kName, {&table, &values});
  require_ordered(kName, dtype);
  const Scalar* number = values.scalar();
  const Array sought =
      number ? fill(kName, *number, dtype, {}, sorted.device()) : astype(values.array(), dtype);
  require_same_device(kName, sorted, sought);
  // Dropping the axes of extent 1 leaves room for the steps, and lets a fold search for its state.
  Shape shape = sought.shape();
  std::erase(shape, 1);
  if (shape.empty()) shape = {1};
  Shape table_shape(shape.size(), 1);
  table_shape.back() = sorted.size();
  const Word counts =
      count_below(sort_key(lazy::reshape(astype(table.array(), dtype), table_shape)).word,
                  sort_key(lazy::reshape(sought, shape)).word,
                  side == Side::left ? Operation::less : Operation::less_equal);
  return lazy::reshape(counts.cast(DType::int64).array(), sought.shape());
}

Array random::permutation(const Array& key, int64_t count) {
  require_shape("random.permutation", {count});
  return argsort(integers(key, {count}, 0, uint64_t{UINT64_MAX}, DType::uint64));
}

Array random::permutation(const Array& key, const Array& x, int axis) {
  constexpr Name kName = "random.permutation";
  const int along = resolve_axis(kName, axis, x.ndim());
  require_same_device(kName, key, x);
  return take(x, permutation(key, x.shape()[along]), along);
}

}  // namespace samebits
