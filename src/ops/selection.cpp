// The operations whose shapes depend on data.

#include "ops/selection.h"

#include <samebits/sorting.h>

#include <algorithm>
#include <bit>

#include "graph/store.h"
#include "ops/ordering.h"
#include "ops/search.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

/// Waits for the only element of an integer array, which decides a shape.
int64_t read_extent(Name name, const Array& x) {
  if (lazy::node_at(lazy::id_of(x)).is_traced || lazy::unknowns_of(x) != 0) {
    fail(ErrorKind::value, name,
         "the shape of the result depends on data, which a function that jit, explain, export, "
         "build or fold traces does not have",
         "call it outside the function, or keep the shape with where, sort or top_k");
  }
  return astype(x, DType::int64).item<int64_t>();
}

/// Position i as often as `counts` says, in one axis.
Word expand_counts(Name name, const Word& counts) {
  const Device device = counts.array().device();
  const int64_t length = counts.shape()[0];
  if (length == 0) return Word(zeros({0}, DType::int64, device));
  const Word ends(lazy::scan(Operation::add, counts.array()));
  const int64_t total = read_extent(name, slice_axis(ends.array(), 0, length - 1, 1));
  return count_below(ends, positions_in({total}, counts.dtype(), device), Operation::less_equal);
}

/// The elements of an array in order, and where each group of equal ones starts.
class Groups {
 public:
  Groups(Name name, const Array& x)
      : shape_(x.shape()), flat_(lazy::reshape(x, {x.size()})), order_(ascending_order(flat_)) {
    const Array sorted = take(flat_, order_);
    const int64_t pairs = std::max<int64_t>(x.size() - 1, 0);
    const Array differs =
        slice_axis(sorted, 0, x.size() - pairs, pairs) != slice_axis(sorted, 0, 0, pairs);
    is_first_ = pad(differs, {{x.size() - pairs, 0}}, true);
    starts_ = true_coordinates(name, is_first_)[0];
  }

  [[nodiscard]] Array indices() const { return take(order_, starts_); }
  [[nodiscard]] Array values() const { return take(flat_, indices()); }

  [[nodiscard]] Array counts() const {
    return slice_axis(pad(starts_, {{0, 1}}, flat_.size()), 0, 1, starts_.size()) - starts_;
  }

  [[nodiscard]] Array inverse_indices() const {
    const int width = static_cast<int>(std::bit_width(static_cast<uint64_t>(flat_.size()))) + 1;
    const Word origins = Word(expand_dims(order_)).cast(DType::uint64);
    const Word places = stable_order({{origins, width}}, flat_.size());
    return lazy::reshape(take(cumulative_sum(is_first_) - 1, places.array()), shape_);
  }

 private:
  static Array ascending_order(const Array& flat) {
    const Array row = expand_dims(flat);
    std::vector<SortKey> keys = {sort_key(real(row))};
    if (is_complex(row.dtype())) keys.insert(keys.begin(), sort_key(imag(row)));
    return lazy::reshape(stable_order(keys, flat.size()).array(), flat.shape());
  }

  Shape shape_;
  Array flat_;
  Array order_;
  Array is_first_;
  Array starts_;
};

}  // namespace

std::vector<Array> ops::true_coordinates(Name name, const Array& mask) {
  const Word flags(lazy::reshape(mask, {mask.size()}));
  Word rest = expand_counts(name, flags.cast(position_dtype(mask.size())));
  std::vector<Array> coordinates(mask.ndim());
  for (int axis = mask.ndim() - 1; axis > 0; --axis) {
    const Word extent = rest.parameter(mask.shape()[axis]);
    const Word outer = rest / extent;
    coordinates[axis] = (rest - (outer * extent)).cast(DType::int64).array();
    rest = outer;
  }
  coordinates[0] = rest.cast(DType::int64).array();
  return coordinates;
}

std::vector<Array> nonzero(const Array& x) {
  require_rank("nonzero", x, 1);
  return true_coordinates("nonzero", astype(x, DType::bool_));
}

Array repeat(const Array& x, const Array& repeats, std::optional<int> axis) {
  constexpr Name kName = "repeat";
  require_same_device(kName, x, repeats);
  require_integer(kName, repeats.dtype());
  const Array source = axis ? x : lazy::reshape(x, {x.size()});
  const int along = resolve_axis(kName, axis.value_or(0), source.ndim());
  const int64_t length = source.shape()[along];
  const Array counts = broadcast(kName, astype(repeats, DType::int64), {length});
  // With these refused, the total cannot wrap.
  const int64_t most = std::min(lazy::kMaxElements, INT64_MAX / std::max<int64_t>(length, 1));
  if (const int64_t wrong = read_extent(kName, sum((counts < 0) | (counts > most))); wrong > 0) {
    fail(ErrorKind::value, kName, fmt::format("{} of the counts are negative or too large", wrong),
         fmt::format("give counts from 0 to {}", most));
  }
  return take(source, expand_counts(kName, Word(counts)).array(), along);
}

Unique unique_all(const Array& x) {
  const Groups groups("unique_all", x);
  return {groups.values(), groups.indices(), groups.inverse_indices(), groups.counts()};
}

UniqueCounts unique_counts(const Array& x) {
  const Groups groups("unique_counts", x);
  return {groups.values(), groups.counts()};
}

UniqueInverse unique_inverse(const Array& x) {
  const Groups groups("unique_inverse", x);
  return {groups.values(), groups.inverse_indices()};
}

Array unique_values(const Array& x) { return Groups("unique_values", x).values(); }

}  // namespace samebits
