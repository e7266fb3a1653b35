// Writing at positions that come from data. The positions are sorted, and each element of the
// result then gathers the values that are meant for it, so no two threads ever meet.

#include "ops/scatter.h"

#include <samebits/sorting.h>

#include <algorithm>
#include <bit>

#include "graph/store.h"
#include "ops/ordering.h"
#include "ops/rules.h"
#include "ops/scalars.h"
#include "ops/search.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

// A float sum is a chain, which takes as long as its steps. The loads of one step are under way
// together, but take registers. So the few long sums start in a kernel with longer steps.
constexpr int64_t kTermsInStep = 4;
constexpr int64_t kTermsInLongStep = 32;
// That kernel has a slot for each so many indices. Much work hides longer sums, and has fewer.
constexpr int64_t kLongSum = 64;
constexpr int64_t kLongSumInMuchWork = 256;
constexpr int64_t kMuchWork = int64_t{1} << 26;
/// With no more indices than this, no sum is long enough to pay for that kernel.
constexpr int64_t kFewIndices = 1024;

/// For a count that is not negative, and a power of two.
Word quotient(const Word& count, uint64_t divisor) { return count >> std::countr_zero(divisor); }

/// The indices in the stable order of their positions. Arrays are seen as (outer, extent, inner),
/// and values as (outer, indices, inner).
class Scatter {
 public:
  explicit Scatter(const IndexedAxes& axes)
      : shape_{element_count(axes.before), element_count(axes.extents), element_count(axes.after)},
        count_(element_count(axes.middle)),
        long_sum_(shape_[0] * count_ * shape_[2] < kMuchWork ? kLongSum : kLongSumInMuchWork) {
    const Word given(lazy::reshape(axes.flat_positions(axes.middle).array(), {1, count_}));
    const Device device = given.array().device();
    const DType dtype = unsigned_dtype(position_dtype(shape_[1]));
    // This gather changes no position. It raises the fault for one that is out of range.
    const Word positions = read_at(positions_in({1, shape_[1]}, dtype, device), given, 1);
    const auto width = static_cast<int>(std::bit_width(static_cast<uint64_t>(shape_[1])));
    const Word order = stable_order({{positions, width}}, count_);
    const Word sorted = read_at(positions, order, 1);
    const Word bounds = count_below(sorted, positions_in({1, shape_[1] + 1}, dtype, device));
    order_ = lazy::reshape(order.array(), {1, count_, 1});
    sorted_ = lazy::reshape(sorted.array(), {1, count_, 1});
    bounds_ = lazy::reshape(bounds.array(), {1, shape_[1] + 1, 1});
  }

  [[nodiscard]] Array assign(const Array& x, const Array& values) const {
    const Word last = read_at(Word(order_), maximum(ends() - 1, 0), 1);
    return where_indexed(read_at(terms(values), spread(last), 1).array(), x);
  }

  [[nodiscard]] Array add(const Array& x, const Array& values) const {
    const Word start = widen(lazy::reshape(x, shape_));
    const Word total =
        is_float(x.dtype()) ? add_in_order(start, terms(values)) : start + sums(terms(values));
    const Array result = narrow(total, x.dtype());
    // Widening a NaN changes its bits.
    return is_half(x.dtype()) ? where_indexed(result, x) : lazy::reshape(result, x.shape());
  }

 private:
  /// Each element's indices are a *segment* of the order, from its start to before its end.
  [[nodiscard]] Word starts() const { return Word(slice_axis(bounds_, 1, 0, shape_[1])); }
  [[nodiscard]] Word ends() const { return Word(slice_axis(bounds_, 1, 1, shape_[1])); }

  [[nodiscard]] Word spread(const Word& x) const { return Word(broadcast_to(x.array(), shape_)); }
  [[nodiscard]] Word terms(const Array& values) const {
    return Word(lazy::reshape(values, {shape_[0], count_, shape_[2]}));
  }

  [[nodiscard]] Array where_indexed(const Array& result, const Array& x) const {
    const Word chosen =
        select(spread(starts() < ends()), Word(result), Word(lazy::reshape(x, shape_)));
    return lazy::reshape(chosen.array(), x.shape());
  }

  /// Integers add in any order, so each sum is a difference of two prefixes, however long it is.
  [[nodiscard]] Word sums(const Word& terms) const {
    const Word sorted = read_at(terms, Word(broadcast_to(order_, terms.shape())), 1);
    const Array padded = pad(widen(sorted.array()).array(), {{0, 0}, {1, 0}, {0, 0}});
    const Word prefixes(matrix_transpose(lazy::scan(Operation::add, matrix_transpose(padded))));
    return read_at(prefixes, spread(ends()), 1) - read_at(prefixes, spread(starts()), 1);
  }

  [[nodiscard]] Word add_in_order(Word total, const Word& terms) const {
    Word first = starts();
    int64_t most = count_;
    if (count_ > kFewIndices) {
      const Word is_long = ends() - first > long_sum_;
      const Word slot = select(is_long, quotient(first + (long_sum_ - 1), long_sum_), 0);
      total = select(spread(is_long), read_at(long_sums(total, terms), spread(slot), 1), total);
      first = first + (long_steps(first, ends()) * kTermsInLongStep);
      most = long_sum_;
    }
    const Word last = maximum(ends() - 1, 0);
    const auto step = [&](const CountedLoop& loop, const Word& place, const auto& term_at) {
      const Word limit = loop.constant(last);
      Word sum = loop.state() + term_at(minimum(place, limit));
      for (int64_t i = 1; i < kTermsInStep; ++i) {
        const Word next = place + i;
        // Adding -0 changes no sum, and leaves only the last one's NaN to be made canonical.
        sum = sum + select(next <= limit, term_at(minimum(next, limit)), -0.0);
      }
      return sum;
    };
    const Word steps = quotient(ends() - first + (kTermsInStep - 1), kTermsInStep);
    return chain(total, terms, {first, steps, most, kTermsInStep}, step);
  }

  [[nodiscard]] Word long_steps(const Word& first, const Word& end) const {
    return select(end - first > long_sum_, quotient(end - first, kTermsInLongStep), 0);
  }

  /// A long segment has some place that is s * long_sum_. For the least such s, slot s gets the sum
  /// of the segment's whole long steps.
  [[nodiscard]] Word long_sums(const Word& start, const Word& terms) const {
    const Shape slots = {1, ((count_ - 1) / long_sum_) + 1, 1};
    const Word bounds(bounds_);
    const Word slot(lazy::reshape(lazy::iota(slots[1], bounds.dtype(), bounds_.device()), slots));
    const Word position(
        lazy::view(sorted_, slots, {{{}, affine(coordinate(1), long_sum_, 0), {}}}));
    const Word first = read_at(bounds, position, 1);
    const Word steps = select((slot * long_sum_) - first < long_sum_,
                              long_steps(first, read_at(bounds, position + 1, 1)), 0);
    const auto step = [&](const CountedLoop& loop, const Word& place, const auto& term_at) {
      const Word within = minimum(place, place.parameter(count_ - kTermsInLongStep));
      Word sum = loop.state();
      for (int64_t i = 0; i < kTermsInLongStep; ++i) sum = sum + term_at(within + i);
      return sum;
    };
    const Word rows(broadcast_to(position.array(), {shape_[0], slots[1], shape_[2]}));
    return chain(read_at(start, rows, 1), terms, {first, steps, count_, kTermsInLongStep}, step);
  }

  /// Each sum goes from its first place through the order, in steps of `stride` places.
  struct Walk {
    Word first;
    Word steps;
    int64_t most_places = 0;
    int64_t stride = 1;
  };

  /// `step` takes the loop, its place, and a function from a place to its term.
  template <typename Step>
  [[nodiscard]] Word chain(Word total, const Word& terms, const Walk& walk, Step step) const {
    const Word order = CountedLoop::table(Word(order_));
    const Word values = CountedLoop::table(terms);
    const auto term_at = [&](const Word& place) {
      return widen(read_at(values, read_at(order, place, 2), 2).array());
    };
    const int64_t steps = ((walk.most_places - 1) / walk.stride) + 1;
    // A loop's body counts as an array of all its steps, which may have only so many elements.
    const int64_t in_loop = lazy::kMaxElements / element_count(total.shape());
    for (int64_t done = 0; done < steps; done += in_loop) {
      const CountedLoop loop(std::min(in_loop, steps - done), total, {order, values});
      const Word first = walk.first + walk.first.parameter(done * walk.stride);
      const Word place = loop.constant(first) + loop.counter(first.dtype(), walk.stride);
      total = loop.result(step(loop, place, term_at), walk.steps - walk.steps.parameter(done));
    }
    return total;
  }

  Shape shape_;
  int64_t count_;
  int64_t long_sum_;  ///< A sum of more terms is long.
  Array order_;
  Array sorted_;  ///< The positions, in that order.
  Array bounds_;
};

/// Bools come before integers, and those before floats and complex numbers.
int kind_of(DType dtype) { return static_cast<int>(number_like(dtype).kind()); }

}  // namespace

Array ops::scatter_axes(Name name, const Array& x, const IndexedAxes& axes, const Array& values) {
  require_elements(name, x, values.shape());
  return values.size() == 0 ? x : Scatter(axes).assign(x, values);
}

Array scatter_add(const Array& x, const Array& indices, const Operand& values, int axis) {
  constexpr Name kName = "scatter_add";
  const IndexedAxes axes(kName, x, {indices}, resolve_axis(kName, axis, x.ndim()));
  const Shape shape = axes.with(axes.middle);
  const Scalar* number = values.scalar();
  const DType given = number ? default_dtype(*number) : values.array().dtype();
  if (kind_of(given) > kind_of(x.dtype())) {
    fail(ErrorKind::type, kName,
         fmt::format("an array of {} cannot hold a sum of {}", name_of(x.dtype()), name_of(given)),
         "convert the array or the values with astype");
  }
  const Array terms = number ? fill(kName, *number, x.dtype(), shape, x.device())
                             : broadcast(kName, astype(values.array(), x.dtype()), shape);
  require_same_device(kName, x, terms);
  require_elements(kName, x, shape);
  if (terms.size() == 0) return x;
  const Scatter scatter(axes);
  const Array result = is_complex(x.dtype()) ? make_complex(scatter.add(real(x), real(terms)),
                                                            scatter.add(imag(x), imag(terms)))
                                             : scatter.add(x, terms);
  return with_rule({result}, {x, terms}, {indices}, [axis](const Backward& pass) {
    return Cotangents{pass.cotangents[0], take(pass.cotangents[0], pass.saved[0], axis)};
  })[0];
}

}  // namespace samebits
