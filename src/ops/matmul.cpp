#include <samebits/ops.h>

#include "graph/lazy.h"
#include "ops/views.h"
#include "ops/word.h"

namespace samebits {

using namespace ops;

namespace {

constexpr Name kName = "matmul";

Shape batch_of(const Array& x) {
  return x.ndim() <= 2 ? Shape{} : Shape(x.shape().begin(), x.shape().end() - 2);
}

Shape with_matrix(Shape batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

Shape common_batch(const Array& a, const Array& b) {
  if (!broadcast_together(batch_of(a), batch_of(b))) {
    fail(ErrorKind::value, kName,
         fmt::format("shapes {} and {} do not broadcast before their last two axes",
                     shape_text(a.shape()), shape_text(b.shape())),
         "make each pair of leading extents equal, or one of them 1");
  }
  return common_shape(kName, batch_of(a), batch_of(b));
}

/// The operand in `word`, as matrices of this shape. A vector lies along `vector_axis`.
Array matrices(const Array& x, DType dtype, DType word, const Shape& shape, size_t vector_axis) {
  const Array wide = astype(astype(x, dtype), word);
  if (x.ndim() > 1) return broadcast_to(wide, shape);
  return view_of(wide, shape, {{coordinate(vector_axis)}, {}});
}

}  // namespace

Array matmul(const Array& a, const Array& b) {
  require_rank(kName, a, 1);
  require_rank(kName, b, 1);
  require_same_device(kName, a, b);
  const int64_t rows = a.ndim() == 1 ? 1 : a.shape()[a.ndim() - 2];
  const int64_t columns = b.ndim() == 1 ? 1 : b.shape().back();
  const int64_t depth = a.shape().back();
  const int64_t b_depth = b.shape()[b.ndim() == 1 ? 0 : b.ndim() - 2];
  if (depth != b_depth) {
    fail(ErrorKind::value, kName,
         fmt::format("shapes {} and {} do not align ({} != {})", shape_text(a.shape()),
                     shape_text(b.shape()), depth, b_depth),
         fmt::format("give the second operand {} rows, or transpose it", depth));
  }
  const DType dtype = common_dtype(kName, a.dtype(), b.dtype());
  const Shape batch = common_batch(a, b);
  Shape shape = batch;
  if (a.ndim() > 1) shape.push_back(rows);
  if (b.ndim() > 1) shape.push_back(columns);

  const bool count_could_wrap = dtype == DType::bool_ && depth >= (int64_t{1} << 32);
  const DType word = count_could_wrap ? DType::uint64 : word_dtype(dtype);
  const Array left = matrices(a, dtype, word, with_matrix(batch, rows, depth), batch.size() + 1);
  const Array right = matrices(b, dtype, word, with_matrix(batch, depth, columns), batch.size());
  return lazy::reshape(narrow(Word(lazy::dot(left, right)), dtype), shape);
}

}  // namespace samebits
