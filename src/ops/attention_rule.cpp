// The backward pass of attention takes a block of queries at a time, and computes their weights
// again. So its memory is linear in the keys, and the blocks' shares are added in a fixed order.

#include "ops/attention_rule.h"

#include <algorithm>

#include "ops/elementary.h"
#include "ops/products.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace samebits::ops {
namespace {

constexpr int64_t kQueryBlock = 256;
/// The blocks of so many queries may be in memory together.
constexpr int64_t kQueryGroup = 4 * kQueryBlock;

Array rows_of(const Array& x, int64_t start, int64_t count) {
  return slice_axis(x, x.ndim() - 2, start, count);
}

/// Zeros after the end of an axis, which counts from the last.
Array extended(const Array& x, int axis, int64_t extent) {
  std::vector<PadWidth> widths(x.ndim(), {0, 0});
  widths[x.ndim() + axis].after = extent - x.shape()[x.ndim() + axis];
  return pad(x, widths);
}

/// Each row's softmax, or zeros for a row of -inf.
Word shares_of(const Word& scores, bool is_rounded) {
  const Reduction keys("attention", scores.shape(), -1);
  const Word peak = maximum(keys.max(scores), std::numeric_limits<float>::lowest());
  const Word shifted = scores - keys.spread(Word(without_derivative(peak.array())));
  const Word power = is_rounded ? short_exp_of_nonpositive(shifted) : exp_of_nonpositive(shifted);
  const Word weights(
      with_slope(power.array(), shifted.array(), [](const Array&, const Array& y) { return y; }));
  const Word total = keys.sum(weights);
  return weights * keys.spread(1 / select(total == 0, 1, total));
}

class AttentionBackward {
 public:
  AttentionBackward(const Backward& pass, double scale, std::optional<int64_t> reach)
      : pass_(pass),
        scale_(scale),
        reach_(reach),
        factors_(pass.inputs.begin(), pass.inputs.begin() + 3) {
    if (pass.inputs.size() > 3) mask_ = pass.inputs[3];
    // A weight of zero would not cancel what is not finite. Whatever does see it is NaN already.
    if (reach || (mask_ && mask_->dtype() == DType::bool_)) {
      for (Array& x : factors_) x = where(isfinite(x), x, 0);
    }
  }

  Cotangents run() {
    const Array& g = pass_.cotangents[0];
    const int axis = g.ndim() - 2;
    const int64_t rows = g.shape()[axis];
    const Array expected = sum((widen(g) * widen(pass_.outputs[0])).array(), -1, kKeepDims);
    for (int64_t start = 0; start < rows; start += kQueryBlock) {
      const int64_t count = std::min(kQueryBlock, rows - start);
      if (start > 0 && start % kQueryGroup == 0) end_group();
      add_block(start, rows_of(g, start, count), rows_of(expected, start, count));
    }
    Cotangents cotangents = {concat(of_queries_, axis), narrow(Word(of_keys_.value()), g.dtype()),
                             narrow(Word(of_values_.value()), g.dtype())};
    if (!of_mask_.empty()) cotangents.emplace_back(concat(of_mask_, axis));
    return cotangents;
  }

 private:
  /// Stores the totals so far, and gives the next group an element of each to wait for.
  void end_group() {
    awaited_.clear();
    for (std::optional<Array>* total : {&of_keys_, &of_values_}) {
      const Array stored = lazy::marked(total->value(), kStored);
      *total = stored;
      if (stored.size() == 0) continue;
      awaited_.push_back(
          without_derivative(slice_axis(rows_of(stored, 0, 1), stored.ndim() - 1, 0, 1)));
    }
  }

  /// `expected` is each row's sum of weights times their cotangents.
  void add_block(int64_t start, const Array& g, const Array& expected) {
    const int axis = g.ndim() - 2;
    const int64_t count = g.shape()[axis];
    const int64_t length = factors_[1].shape()[axis];
    const int64_t seen = reach_ ? std::clamp<int64_t>(start + count + *reach_, 1, length) : length;
    const auto keys = [&](const Array& x) { return rows_of(x, 0, seen); };
    const DType dtype = g.dtype();

    Word scores = product(rows_of(afresh(pass_.inputs[0]), start, count),
                          matrix_transpose(keys(pass_.inputs[1])));
    scores = scores * scores.parameter(scale_);
    for (const Array& earlier : awaited_) {
      scores = select(scores.constant(true, DType::bool_), scores,
                      Word(broadcast_to(earlier, scores.shape())));
    }
    if (mask_) {
      const Array mask = slice_axis(rows_of(*mask_, start, count), axis + 1, 0, seen);
      scores = mask.dtype() == DType::bool_ ? select(Word(mask), scores, -kInfinity)
                                            : scores + Word(astype(mask, DType::float32));
    }
    if (reach_) {
      const Index is_seen =
          sum_of(coordinate(axis), affine(coordinate(axis + 1), -1, start + *reach_));
      scores = Word(choose({is_seen}, scores.array(), scores.constant(-kInfinity).array()));
    }
    const Array weights = narrow(shares_of(scores, arithmetic_for(g) != 0), dtype);
    const Word of_weights = product(g, matrix_transpose(keys(factors_[2])));
    const Word of_scores =
        widen(weights) * (of_weights - Word(broadcast_to(expected, scores.shape())));
    const Array of_products = narrow(of_scores * of_scores.parameter(scale_), dtype);

    of_queries_.push_back(narrow(product(of_products, keys(factors_[1])), dtype));
    accumulate(of_keys_,
               product(matrix_transpose(of_products), rows_of(factors_[0], start, count)));
    accumulate(of_values_, product(matrix_transpose(weights), g));
    if (mask_ && pass_.wanted[3]) {
      of_mask_.push_back(extended(astype(of_scores.array(), mask_->dtype()), -1, length));
    }
  }

  /// No block sees fewer keys than the one before it.
  static void accumulate(std::optional<Array>& total, const Word& share) {
    const int64_t seen = share.shape()[share.shape().size() - 2];
    total = total ? (Word(extended(*total, -2, seen)) + share).array() : share.array();
  }

  const Backward& pass_;
  double scale_;
  std::optional<int64_t> reach_;
  Arrays factors_;  ///< q, k and v.
  std::optional<Array> mask_;
  Arrays awaited_;
  Arrays of_queries_;
  Arrays of_mask_;
  std::optional<Array> of_keys_;
  std::optional<Array> of_values_;
};

}  // namespace

tape::Rule attention_rule(double scale, std::optional<int64_t> reach) {
  return [=](const Backward& pass) { return AttentionBackward(pass, scale, reach).run(); };
}

}  // namespace samebits::ops
