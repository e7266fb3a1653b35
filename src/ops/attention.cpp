#include <samebits/nn.h>
#include <samebits/ops.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "graph/exporting.h"
#include "graph/lazy.h"
#include "graph/orders.h"
#include "ops/attention_rule.h"
#include "ops/elementary.h"
#include "ops/fast.h"
#include "ops/products.h"
#include "ops/targets.h"
#include "ops/views.h"

namespace samebits {

using namespace ops;

namespace {

constexpr Name kName = "attention";

/// With fewer rows, the scores are smaller than the keys. They are stored, so that the blocks of a
/// long cache run side by side.
constexpr int64_t kLeastNestedRows = 16;
/// A scale that joins the exponential must stay a positive float32.
constexpr double kLeastScale = 0x1p-100;
constexpr int64_t kMaxKeys = int64_t{1} << 30;

/// Views that keep an array's leading axes, and number their own last axes from 0.
class Trailing {
 public:
  explicit Trailing(Shape batch) : batch_(std::move(batch)) {}

  [[nodiscard]] Index at(size_t axis) const { return coordinate(batch_.size() + axis); }
  [[nodiscard]] Shape shape(const Shape& last) const {
    Shape all = batch_;
    all.insert(all.end(), last.begin(), last.end());
    return all;
  }
  [[nodiscard]] Word view(const Word& x, const Shape& last, const std::vector<Index>& coordinates,
                          const std::vector<Index>& conditions = {}) const {
    View view = identity_view(batch_.size());
    view.coordinates.insert(view.coordinates.end(), coordinates.begin(), coordinates.end());
    view.conditions = conditions;
    return Word(view_of(x.array(), shape(last), view));
  }

 private:
  Shape batch_;
};

Shape leading(const Array& x, int dropped) {
  return {x.shape().begin(), x.shape().end() - std::min(dropped, x.ndim())};
}

Word where_holds(const std::vector<Index>& conditions, const Word& inside, double outside) {
  return Word(choose(conditions, inside.array(), inside.constant(outside).array()));
}

[[noreturn]] void fail_shapes(const Array& q, const Array& k, const Array& v,
                              std::string_view cause, std::string_view fix) {
  fail(ErrorKind::value, kName,
       fmt::format("q {}, k {} and v {} {}", shape_text(q.shape()), shape_text(k.shape()),
                   shape_text(v.shape()), cause),
       fix);
}

/// Gives each array the axes (..., key heads, query heads of each, positions, features).
class Heads {
 public:
  Heads(const Array& q, const Array& k, const Array& v) : queries_(count(q)), keys_(count(k)) {
    if (q.shape().back() != k.shape().back() || q.ndim() != k.ndim() ||
        leading(k, 1) != leading(v, 1)) {
      fail_shapes(q, k, v, "do not fit together",
                  "give the axes (batch, head, position, feature), with the same features in q and "
                  "k, and the same other axes in k and v");
    }
    if (queries_ != keys_ && (keys_ == 0 || queries_ % keys_ != 0)) {
      fail_shapes(q, k, v, "have heads that do not form groups",
                  "give q a multiple of the heads of k and v");
    }
    result_ = common_shape(kName, leading(q, 3), leading(k, 3));
    batch_ = result_;
    batch_.insert(batch_.end(), {keys_, keys_ == 0 ? 1 : queries_ / keys_});
    if (q.ndim() > 2) result_.push_back(queries_);
    result_.push_back(q.shape()[q.ndim() - 2]);
  }

  [[nodiscard]] const Shape& batch() const { return batch_; }
  /// The shape that users see, for a last axis of this extent.
  [[nodiscard]] Shape result(int64_t last) const {
    Shape shape = result_;
    shape.push_back(last);
    return shape;
  }

  [[nodiscard]] Array grouped(const Array& x) const {
    Shape shape = x.shape();
    shape.insert(shape.begin(), batch_.size() + 1 - shape.size(), 1);
    const auto heads = shape.end() - 3;
    const int64_t group = *heads == queries_ ? batch_.back() : 1;
    *heads /= group;
    shape.insert(heads + 1, group);
    return lazy::reshape(x, shape);
  }

 private:
  static int64_t count(const Array& x) { return x.ndim() > 2 ? x.shape()[x.ndim() - 3] : 1; }

  int64_t queries_;
  int64_t keys_;
  Shape batch_;
  Shape result_;
};

/// Each 32 bools of the last axis as one word.
Array packed(const Array& bools) {
  constexpr int64_t kWord = 32;
  std::vector<PadWidth> widths(bools.ndim(), {0, 0});
  widths.back().after = -bools.shape().back() & (kWord - 1);
  const Array padded = pad(astype(bools, DType::uint32), widths);
  Shape shape = leading(padded, 1);
  shape.insert(shape.end(), {padded.shape().back() / kWord, kWord});
  const Array bits = bitwise_left_shift(lazy::reshape(padded, shape),
                                        arange(kWord, DType::uint32, bools.device()));
  return sum(bits, -1, false, DType::uint32);
}

/// For each row and feature, whether some key that the row sees has a flag there. Neither way does
/// the work of a product.
Array sees_any(const Array& flags, const std::optional<Array>& mask, int64_t rows,
               std::optional<int64_t> reach) {
  const int64_t length = flags.shape()[flags.ndim() - 2];
  const auto positions = [&](int64_t count) {
    return lazy::reshape(lazy::iota(count, DType::int32, flags.device()), {count, 1});
  };
  const Array last_seen =
      reach ? positions(rows) + *reach : full({1, 1}, length - 1, DType::int32, flags.device());
  if (mask && mask->shape()[mask->ndim() - 2] > 1) {
    const Array seen =
        logical_and(*mask, less_equal(matrix_transpose(positions(length)), last_seen));
    const Array both = bitwise_and(expand_dims(packed(seen), -2),
                                   expand_dims(packed(matrix_transpose(flags)), -3));
    return not_equal(max(both, -1), 0);
  }
  const Array seen = mask ? logical_and(flags, matrix_transpose(*mask)) : flags;
  return less_equal(min(where(seen, positions(length), length), -2, kKeepDims), last_seen);
}

/// Trailing zeros change no sum or dot, so a lone block may end soon after its keys. That spares a
/// CPU the work for the others.
int64_t keys_in_block(int64_t length, Device device) {
  constexpr int64_t kFewestKeys = 16;
  if (!is_cpu(device) || lazy::Exporting::has_open_sizes()) return kKeyBlock;
  return std::clamp(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(length))), kFewestKeys,
                    kKeyBlock);
}

}  // namespace

Word ops::attend(const Word& scores, const Array& values, std::optional<int64_t> reach,
                 std::optional<double> scale) {
  const Trailing axes(leading(values, 2));
  const int64_t rows = scores.shape()[values.ndim() - 2];
  const int64_t length = scores.shape().back();
  const int64_t features = values.shape().back();
  const int64_t blocks = (length + kKeyBlock - 1) / kKeyBlock;
  const Marks nested = rows >= kLeastNestedRows ? kNested : 0;
  const int64_t block = nested != 0 ? keys_in_block(length, values.device()) : kKeyBlock;
  const auto key = [&](size_t within) {
    return sum_of(affine(axes.at(0), block, 0), axes.at(within));
  };
  const auto exists = [&](size_t within) {
    const bool is_whole = length % block == 0 && !lazy::Exporting::has_open_sizes();
    return is_whole ? std::vector<Index>{} : std::vector{affine(key(within), -1, length - 1)};
  };
  const auto reached = [&](const Index& row, const Index& position) {
    return std::vector{sum_of(row, affine(position, -1, *reach))};
  };
  const auto by_row = [&](const Array& x) {
    return axes.view(Word(x), {rows, blocks}, {axes.at(1), axes.at(0)});
  };

  // A block's scores, and then its weights, have the axes (block, row, key).
  const Shape tile{blocks, rows, block};
  const Word visible =
      where_holds(reach ? reached(axes.at(1), key(2)) : exists(2),
                  axes.view(scores, tile, {axes.at(1), key(2)}, exists(2)), -kInfinity);
  // With a scale, the peaks are exponents of two.
  const auto slope = [&](const Word& x) { return x.parameter(*scale * std::numbers::log2e); };
  const Word greatest(lazy::reduce(Operation::maximum, visible.array(), nested));
  const Word own_peak = maximum(by_row((scale ? greatest * slope(greatest) : greatest).array()),
                                std::numeric_limits<float>::lowest());
  const bool is_lone = blocks == 1 && nested == 0;
  const Word before =
      is_lone ? own_peak
              : Word(lazy::scan(Operation::maximum, own_peak.array(), nested | kExclusive));
  const Word peak = maximum(before, own_peak);
  const Word peaks = axes.view(peak, tile, {axes.at(1), axes.at(0)});
  // Tensor cores take at most 11 bits of a weight.
  const Marks arithmetic = arithmetic_for(values);
  const bool saturates = arithmetic == kTensorOrder && nested != 0 && is_cuda(values.device());
  const auto short_power = saturates ? saturating_short_exp : short_exp_of_nonpositive;
  const auto power = arithmetic != 0 ? short_power : exp_of_nonpositive;
  const Word weights =
      scale ? exp2_of_nonpositive(fma(visible, slope(visible), -peaks)) : power(visible - peaks);
  const Word factor = axes.view(arithmetic != 0 ? Word(values) : widen(values),
                                {blocks, block, features}, {key(1), axes.at(2)}, exists(1));
  const Word products(
      lazy::dot(narrow(weights, factor.dtype()), factor.array(), arithmetic | nested));
  const Word sums = by_row(lazy::reduce(Operation::add, weights.array(), nested));

  // Blocks that a row does not reach change nothing, and saying so lets a kernel skip them.
  const auto over_blocks = [&](const Word& terms, const Word& factors, size_t last) {
    if (is_lone) return Word(lazy::reshape(terms.array(), leading(terms.array(), 1)));
    const std::vector<Index> live =
        reach ? reached(axes.at(0), affine(axes.at(last), block, 0)) : std::vector<Index>{};
    return Word(lazy::decay(where_holds(live, terms, 0).array(),
                            where_holds(live, factors, 1).array(), nested));
  };
  // Saturated weights are never NaN, so an infinite peak must spoil its row here.
  const Word fall = saturates ? fma(peak, 0, before - peak) : before - peak;
  const Word fading = (scale ? exp2_of_nonpositive : exp_of_nonpositive)(fall);
  const Shape spread{rows, features, blocks};
  const Word total = over_blocks(sums, fading, 1);
  const Word weighted =
      over_blocks(axes.view(products, spread, {axes.at(2), axes.at(0), axes.at(1)}),
                  axes.view(fading, spread, {axes.at(0), axes.at(2)}), 2);
  const Word result =
      weighted * axes.view(select(total == 0, 0, 1 / total), {rows, features}, {axes.at(0)});
  return fma(result, 0, result);  // Turns infinities into NaN.
}

Array ops::end_attention(const Word& result, DType dtype, Marks marks) {
  return lazy::marked(narrow(result, dtype), marks | kStored);
}

Array nn::attention(const Array& q, const Array& k, const Array& v,
                    const std::optional<Array>& mask, bool causal, std::optional<double> scale) {
  for (const Array& x : {q, k, v}) {
    require_rank(kName, x, 2);
    require_same_device(kName, q, x);
  }
  const DType dtype = elementary_dtype(
      kName, common_dtype(kName, common_dtype(kName, q.dtype(), k.dtype()), v.dtype()));
  if (dtype == DType::float64) fail_dtype(kName, dtype, "float32 or a half type");
  const Heads heads(q, k, v);
  const int64_t rows = q.shape()[q.ndim() - 2];
  const int64_t length = k.shape()[k.ndim() - 2];
  const int64_t depth = q.shape().back();
  const int64_t features = v.shape().back();
  if (std::max(rows, length) > kMaxKeys)
    fail_shapes(q, k, v, "have over 2^30 positions", "attend to a part at a time");
  const bool hides = mask && mask->dtype() == DType::bool_;
  if (mask) {
    require_same_device(kName, q, *mask);
    broadcast(kName, *mask, heads.result(length));
    if (!hides && !is_float(mask->dtype()))
      fail_dtype(kName, mask->dtype(), "a mask of bools, or of floats to add");
  }
  if (length == 0 || element_count(heads.result(features)) == 0)
    return zeros(heads.result(features), dtype, q.device());

  const lazy::Uncut whole;
  const Trailing axes(heads.batch());
  const auto spread = [&](const Array& x, const Shape& last) {
    return broadcast_to(x, axes.shape(last));
  };
  const auto prepared = [&](const Array& x) { return heads.grouped(astype(x, dtype)); };
  const Array queries = spread(prepared(q), {rows, depth});
  const double factor = scale.value_or(1 / std::sqrt(std::max<int64_t>(depth, 1)));
  Word scores = product(queries, spread(matrix_transpose(prepared(k)), {depth, length}));
  const bool defers_scale =
      approximates(scores) && (!mask || hides) && factor >= kLeastScale && factor <= 1;
  const std::optional<double> deferred = defers_scale ? std::optional(factor) : std::nullopt;
  if (!deferred) scores = scores * scores.parameter(factor);
  const std::optional<Array> grouped_mask =
      mask ? std::optional(heads.grouped(*mask)) : std::nullopt;
  if (hides) scores = select(Word(spread(*grouped_mask, {rows, length})), scores, -kInfinity);
  if (mask && !hides)
    scores = scores + Word(astype(spread(*grouped_mask, {rows, length}), DType::float32));

  // A weight of zero would not cancel an infinite or NaN value. So those count as zero, and make
  // NaN of the results that do see them.
  const std::optional<int64_t> reach =
      causal && rows > 1 ? std::optional(length - rows) : std::nullopt;
  const Array values = prepared(v);
  const auto finish = [&](const Word& result) {
    Array output = end_attention(result, dtype);
    if (tape::is_recording()) {
      Arrays inputs = {queries, spread(prepared(k), {length, depth}),
                       spread(values, {length, features})};
      if (grouped_mask) inputs.push_back(spread(*grouped_mask, {rows, length}));
      output = with_rule({output}, inputs, {}, attention_rule(factor, reach))[0];
    }
    return lazy::reshape(output, heads.result(features));
  };
  if (!hides && !reach)
    return finish(attend(scores, spread(values, {length, features}), reach, deferred));
  const Array cleaned = where(isfinite(values), values, 0);
  const Array is_special = not_equal(cleaned, values);  // So that one kernel makes both.
  const Word spoiled(spread(sees_any(is_special, hides ? grouped_mask : std::nullopt, rows, reach),
                            {rows, features}));
  const Word result = attend(scores, spread(cleaned, {length, features}), reach, deferred);
  return finish(select(spoiled, kNan, result));
}

}  // namespace samebits
