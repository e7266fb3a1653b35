#include <samebits/ops.h>

#include <algorithm>

#include "graph/lazy.h"
#include "ops/complex.h"
#include "ops/fast.h"
#include "ops/products.h"
#include "ops/rules.h"
#include "ops/targets.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

constexpr Name kName = "matmul";

/// From this many rows and columns on, copying a factor costs little beside the product.
constexpr int64_t kLarge = 256;
/// With fewer terms, the copy engine gains nothing.
constexpr int64_t kShallow = 32;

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

/// The operand as matrices of this shape. A vector lies along `vector_axis`.
Array matrices(const Array& x, const Shape& shape, size_t vector_axis) {
  return x.ndim() > 1 ? broadcast_to(x, shape) : view_of(x, shape, {{coordinate(vector_axis)}, {}});
}

constexpr int64_t kAlignedRow = 64;

/// Whether rows start at multiples of 16 bytes, as a GPU's copy engine needs.
bool has_aligned_rows(const Array& x) {
  return x.ndim() < 2 || x.shape().back() * size_of(x.dtype()) % 16 == 0;
}

/// A copy with zeros after each row, so that the rows are aligned.
Array padded_copy(const Array& x) {
  std::vector<PadWidth> widths(x.ndim(), {0, 0});
  widths.back().after = -x.shape().back() & (kAlignedRow - 1);
  const Array padded = pad(x, widths);
  const Word copy = Word(padded).bitcast(unsigned_dtype(x.dtype())).bitcast(x.dtype());
  return with_derivative_of(lazy::marked(copy.array(), kStored), padded);
}

}  // namespace

Array ops::in_aligned_rows(const Array& x) {
  return slice_axis(padded_copy(x), x.ndim() - 1, 0, x.shape().back());
}

Array ops::realigned(const Array& x) {
  Array source = x;
  for (lazy::Origin origin; (origin = lazy::origin_of(source)).node.kind == NodeKind::view;) {
    source = origin.operands[0];
  }
  return has_aligned_rows(source) ? x : in_aligned_rows(x);
}

Marks ops::arithmetic_for(const Array& operand) {
  const Tier tier = lazy::current_tier();
  if (tier == Tier::exact || !is_tensor_operand(operand.dtype())) return 0;
  if (tier == Tier::tensor) return kTensorOrder;
  return is_cuda(operand.device()) ? kAnyOrder : 0;
}

Word ops::product(const Array& a, const Array& b) {
  const auto of_reals = [](const Word& x, const Word& y) {
    const Marks arithmetic = arithmetic_for(x.array());
    return Word(arithmetic != 0 ? lazy::dot(x.array(), y.array(), arithmetic)
                                : lazy::dot(widen(x.array()).array(), widen(y.array()).array()));
  };
  if (!is_complex(a.dtype())) return of_reals(Word(a), Word(b));
  return Word(multiply_by_parts(Complex::of(a), Complex::of(b), of_reals).array());
}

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
  // A row has the same bits in any batch, and a shared factor's gradient is then one product.
  if (tape::is_recording() && b.ndim() == 2 && a.ndim() > 2) {
    return lazy::reshape(matmul(lazy::reshape(a, {element_count(batch) * rows, depth}), b), shape);
  }

  const bool count_could_wrap = dtype == DType::bool_ && depth >= (int64_t{1} << 32);
  Array left = astype(a, dtype);
  Array right = astype(b, dtype);
  if (count_could_wrap) {
    left = astype(left, DType::uint64);
    right = astype(right, DType::uint64);
  }
  const Shape left_shape = with_matrix(batch, rows, depth);
  const Shape right_shape = with_matrix(batch, depth, columns);
  if (const std::optional<Word> scores = scores_behind(left);
      scores && element_count(left_shape) > 0 && columns > 0) {
    const lazy::Uncut whole;
    const Word result = attend(Word(matrices(scores->array(), left_shape, batch.size() + 1)),
                               matrices(right, right_shape, batch.size()), std::nullopt);
    return lazy::reshape(end_attention(result, dtype, kAttention), shape);
  }
  if (std::min(rows, columns) >= kLarge && depth >= kShallow && is_tensor_operand(dtype) &&
      is_cuda(a.device())) {
    // A backward pass reads the result again, and multiplies by its cotangent.
    if (tape::is_recording() && !has_aligned_rows(right)) {
      return slice_axis(matmul(left, padded_copy(right)), static_cast<int>(shape.size()) - 1, 0,
                        columns);
    }
    left = realigned(left);
    right = realigned(right);
  }
  const Word result = product(matrices(left, left_shape, batch.size() + 1),
                              matrices(right, right_shape, batch.size()));
  return lazy::reshape(narrow(result, dtype), shape);
}

}  // namespace samebits
