#include "ops/reduction.h"

#include <algorithm>

#include "graph/lazy.h"
#include "ops/complex.h"
#include "ops/views.h"

namespace samebits::ops {

Reduction::Reduction(Name name, const Shape& shape, const Axes& axes)
    : name_(name),
      shape_(shape),
      axes_(resolve_axes(name, axes, static_cast<int>(shape.size()))),
      kept_(other_axes(axes_, static_cast<int>(shape.size()))) {
  std::ranges::sort(axes_);
  for (const int axis : axes_) count_ *= shape[axis];
}

void Reduction::require_elements() const {
  if (count_ > 0) return;
  fail(ErrorKind::value, name_,
       fmt::format("shape {} has no elements along the reduced axes", shape_text(shape_)),
       "reduce axes that have elements, or pad the array first");
}

Word Reduction::rows(const Word& x) const { return Word(merge_at_end(x.array(), axes_)); }

Word Reduction::fold(Operation operation, const Word& x) const {
  if (operation != Operation::add && operation != Operation::multiply) {
    require_real(name_, x.dtype());
    require_elements();
  }
  if (is_complex(x.dtype()) && operation == Operation::multiply) {
    return Word(complex_product(rows(x).array()));
  }
  return Word(lazy::reduce(operation, rows(x).array()));
}

Word Reduction::mean(const Word& x) const {
  const Word total = sum(x);
  const auto share = [&](const Word& part) { return part / part.parameter(count_); };
  return is_complex(x.dtype()) ? Word(Complex::of(total.array()).each(share).array())
                               : share(total);
}

Word Reduction::spread(const Word& folded) const {
  View view;
  for (const int axis : kept_) view.coordinates.push_back(coordinate(axis));
  return Word(view_of(folded.array(), shape_, view));
}

Array Reduction::result(const Word& folded, DType dtype, bool keepdims) const {
  Array values = narrow(folded, dtype);
  return keepdims ? expand_dims(values, axes_) : values;
}

}  // namespace samebits::ops
