#include <samebits/nn.h>
#include <samebits/ops.h>

#include <functional>
#include <numbers>

#include "graph/lazy.h"
#include "ops/elementary.h"
#include "ops/fast.h"
#include "ops/reduction.h"
#include "ops/rules.h"
#include "ops/views.h"

namespace samebits::nn {

using namespace ops;

namespace {

/// For a divisor in [1, 2]. Unlike a GPU's division, Newton's method has no branch that would keep
/// neighbouring elements from overlapping.
Word divide_near_one(const Word& dividend, const Word& divisor) {
  if (approximates(divisor)) return dividend * apply(Operation::rough_reciprocal, divisor);
  if (divisor.dtype() == DType::float64) return dividend / divisor;
  constexpr std::array kReciprocal = {70.0 / 33, -16.0 / 11, 32.0 / 99};  // Within 1/99.
  const Word guess = polynomial(divisor, kReciprocal);
  const Word inverse = fma(fma(-divisor, guess, 1), guess, guess);
  const Word quotient = dividend * inverse;
  return fma(fma(-divisor, quotient, dividend), inverse, quotient);
}

/// Taking the exponential of -|x| never overflows, and keeps the small values accurate.
Word logistic(const Word& x, Word (*exponential)(const Word&)) {
  const Word decay = exponential(-abs(x));
  return divide_near_one(select(x < 0, decay, 1), decay + 1);
}

Word sigmoid_of(const Word& x) { return logistic(x, exp_of_nonpositive); }

Word gelu_by_erf(const Word& x) {
  return x * fma(ops::erf(x * (std::numbers::sqrt2 / 2)), 0.5, 0.5);
}

/// (1 + tanh(u)) / 2 is the logistic function of 2u. Its constants take log2(e) in for nothing.
Word gelu_by_tanh(const Word& x) {
  constexpr double kSlope =
      2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * std::numbers::log2e;
  return x * logistic(x * fma(x * x, 0.044715 * kSlope, kSlope), exp2_of_nonpositive);
}

/// Beyond this size, each activation's slope is 0 or 1 in any dtype. Clipping keeps an infinity
/// from meeting a zero.
Array unsaturated(const Array& x) {
  constexpr double kSaturated = 1000;
  const Word word(x);
  return minimum(maximum(word, -kSaturated), kSaturated).array();
}

Array sigmoid_slope(const Array& x, const Array& y) { return y * sigmoid(-x); }

/// Of `x * sigmoid(u)`, where `stretch` is x times the slope of u.
Array gated_slope(const Word& gate, const Word& stretch) {
  return fma(stretch * gate, 1 - gate, gate).array();
}

Array silu_slope(const Array& x, const Array& /*y*/) {
  const Array near = unsaturated(x);
  return gated_slope(Word(sigmoid(near)), Word(near));
}

Array gelu_by_erf_slope(const Array& x, const Array& /*y*/) {
  constexpr double kRootOfHalf = std::numbers::sqrt2 / 2;
  const Array u = unsaturated(x) * kRootOfHalf;
  return fma(u * std::numbers::inv_sqrtpi, exp(-(u * u)), fma(erf(u), 0.5, 0.5));
}

Array gelu_by_tanh_slope(const Array& x, const Array& /*y*/) {
  constexpr double kSlope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const Word near(unsaturated(x));
  const Word square = near * near;
  const Word u = near * fma(square, 0.044715 * kSlope, kSlope);
  return gated_slope(Word(sigmoid(u.array())), near * fma(square, 3 * 0.044715 * kSlope, kSlope));
}

Word weights_of(const Word& shifted) {
  return Word(with_slope(exp_of_nonpositive(shifted).array(), shifted.array(),
                         [](const Array&, const Array& y) { return y; }));
}

/// The parts that softmax and its logarithm share.
struct Exponentials {
  Word peak;     ///< Each row's maximum.
  Word shifted;  ///< Each element minus that.
  Word weights;  ///< exp(shifted).
  Word total;    ///< Each row's sum of weights.
};

Exponentials exponentials(const Reduction& rows, const Word& x) {
  const Word peak(without_derivative(rows.max(x).array()));
  Word shifted = x - rows.spread(peak);
  if (lazy::current_tier() == Tier::fast) shifted = Word(lazy::marked(shifted.array(), kShifted));
  const Word weights = weights_of(shifted);
  return {peak, shifted, weights, rows.sum(weights)};
}

/// The logarithm of each row's total. Its derivative computes the weights again, and is 0 in a row
/// of -inf.
Word log_of_total(const Reduction& rows, const Word& x, const Exponentials& parts) {
  const auto rule = [rows](const Backward& pass) {
    const Word peak(pass.saved[0]);
    const Word is_empty = peak == -kInfinity;
    const Word share = select(is_empty, 0, Word(pass.cotangents[0]) / Word(pass.saved[1]));
    const Word shifted = Word(afresh(pass.inputs[0])) - rows.spread(select(is_empty, 0, peak));
    return Cotangents{(weights_of(shifted) * rows.spread(share)).array()};
  };
  Word value = ops::log(parts.total);
  if (!tape::is_recording()) return value;
  return Word(
      with_rule({value.array()}, {x.array()}, {parts.peak.array(), parts.total.array()}, rule)[0]);
}

Cotangents softmax_rule(const Reduction& rows, const Backward& pass) {
  const Word y(pass.outputs[0]);
  const Word g(pass.cotangents[0]);
  return {(y * (g - rows.spread(rows.sum(g * y)))).array()};
}

/// Of `unit * weight + bias`, where `unit` is `(x - mean) * scale`. The inputs are `x` and those of
/// the others that are given. It saves `scale`, and `mean` if there is one.
Cotangents norm_rule(const Reduction& rows, bool has_weight, const Backward& pass) {
  const bool is_centred = pass.saved.size() > 1;
  const Word scale = rows.spread(Word(pass.saved[0]));
  const auto unit_for = [&](int kernel) {
    const Word x(afresh(pass.inputs[0], kernel));
    return (is_centred ? x - rows.spread(Word(pass.saved[1])) : x) * scale;
  };
  const Word g(pass.cotangents[0]);
  const Word unit = unit_for(1);
  const Word of_unit = has_weight ? g * Word(pass.inputs[1]) : g;
  Word across = fma(-unit, rows.spread(rows.mean(of_unit * unit)), of_unit);
  if (is_centred) across = across - rows.spread(rows.mean(of_unit));
  Cotangents cotangents = {(across * scale).array()};
  if (has_weight) cotangents.emplace_back((g * unit_for(2)).array());
  cotangents.resize(pass.inputs.size(), g.array());
  return cotangents;
}

/// The input of a norm, and its optional weight and bias, as words of one shape.
class Norm {
 public:
  Norm(Name name, const Array& x, const std::optional<Array>& weight,
       const std::optional<Array>& bias)
      : rows_(name, x.shape(), -1), dtype_(float_dtype(x.dtype())), has_weight_(weight) {
    for (const std::optional<Array>& given : {weight, bias}) {
      if (!given) continue;
      require_same_device(name, x, *given);
      dtype_ = common_dtype(name, dtype_, given->dtype());
    }
    require_real(name, dtype_);
    for (const std::optional<Array>& given : {std::optional(x), weight, bias}) {
      if (given)
        words_.push_back(widen(astype(broadcast(name, *given, x.shape()), dtype_)).array());
    }
  }

  /// Divides each row, less its mean if it is `centred`, by its root mean square.
  [[nodiscard]] Array result(bool centred, double eps) const {
    const Word x(words_[0]);
    const Word mean = centred ? rows_.mean(x) : x;
    const Word deviation = centred ? x - rows_.spread(mean) : x;
    const Word mean_square = rows_.mean(deviation * deviation);
    const Word scale = 1 / sqrt(mean_square + mean_square.parameter(eps));
    Word y = deviation * rows_.spread(scale);
    if (words_.size() == 3) y = fma(y, Word(words_[1]), Word(words_[2]));
    if (words_.size() == 2) y = has_weight_ ? y * Word(words_[1]) : y + Word(words_[1]);
    if (!tape::is_recording()) return narrow(y, dtype_);
    const Arrays saved = centred ? Arrays{scale.array(), mean.array()} : Arrays{scale.array()};
    const auto rule = std::bind_front(norm_rule, rows_, has_weight_);
    return narrow(Word(with_rule({y.array()}, words_, saved, rule)[0]), dtype_);
  }

 private:
  Reduction rows_;
  DType dtype_;
  bool has_weight_;
  Arrays words_;  ///< The input, and those of the others that are given.
};

void require_labels(Name name, const Array& logits, const Array& labels) {
  require_rank(name, logits, 1);
  require_same_device(name, logits, labels);
  require_integer(name, labels.dtype());
  const Shape rows(logits.shape().begin(), logits.shape().end() - 1);
  if (labels.shape() == rows) return;
  fail(ErrorKind::value, name,
       fmt::format("labels of shape {} do not match logits of shape {}", shape_text(labels.shape()),
                   shape_text(logits.shape())),
       fmt::format("give one class number for each row, in shape {}", shape_text(rows)));
}

}  // namespace

Array relu(const Array& x) {
  require_real("relu", x.dtype());
  return derived_like(maximum(x, zeros_like(x)), [&] { return where(x <= 0, 0, x); });
}

Array sigmoid(const Array& x) { return on_floats("sigmoid", x, sigmoid_of, sigmoid_slope); }

Array silu(const Array& x) {
  return on_floats("silu", x, [](const Word& word) { return word * sigmoid_of(word); }, silu_slope);
}

Array gelu(const Array& x, std::string_view approximate) {
  if (approximate != "none" && approximate != "tanh") {
    fail(ErrorKind::value, "gelu", fmt::format("there is no approximation '{}'", approximate),
         "give 'none' or 'tanh'");
  }
  return approximate == "tanh" ? on_floats("gelu", x, gelu_by_tanh, gelu_by_tanh_slope)
                               : on_floats("gelu", x, gelu_by_erf, gelu_by_erf_slope);
}

Array softmax(const Array& x, const Axes& axes) {
  const Reduction rows("softmax", x.shape(), axes);
  const Array result = on_floats("softmax", x, [&](const Word& word) {
    if (rows.count() == 0) return word;
    const Exponentials parts = exponentials(rows, word);
    Word shares = parts.weights * rows.spread(1 / parts.total);
    if (!tape::is_recording()) return shares;
    return Word(
        with_rule({shares.array()}, {word.array()}, {}, std::bind_front(softmax_rule, rows))[0]);
  });
  const bool may_attend = lazy::current_tier() == Tier::fast &&
                          resolve_axes("softmax", axes, x.ndim()) == std::vector{x.ndim() - 1};
  return may_attend ? lazy::marked(result, kSoftmax) : result;
}

Array log_softmax(const Array& x, const Axes& axes) {
  const Reduction rows("log_softmax", x.shape(), axes);
  return on_floats("log_softmax", x, [&](const Word& word) {
    if (rows.count() == 0) return word;
    const Exponentials parts = exponentials(rows, word);
    return parts.shifted - rows.spread(log_of_total(rows, word, parts));
  });
}

Array logsumexp(const Array& x, const Axes& axes, bool keepdims) {
  const Reduction rows("logsumexp", x.shape(), axes);
  const DType dtype = elementary_dtype("logsumexp", x.dtype());
  const Word word = widen(astype(x, dtype));
  if (rows.count() == 0) return rows.result(rows.sum(word).constant(-kInfinity), dtype, keepdims);
  const Exponentials parts = exponentials(rows, word);
  const Word value =
      select(is_finite(parts.peak), parts.peak + log_of_total(rows, word, parts), parts.peak);
  return rows.result(value, dtype, keepdims);
}

Array layer_norm(const Array& x, const std::optional<Array>& weight,
                 const std::optional<Array>& bias, double eps) {
  return Norm("layer_norm", x, weight, bias).result(true, eps);
}

Array rms_norm(const Array& x, const std::optional<Array>& weight, double eps) {
  return Norm("rms_norm", x, weight, std::nullopt).result(false, eps);
}

Array cross_entropy(const Array& logits, const Array& labels) {
  constexpr Name kName = "cross_entropy";
  require_labels(kName, logits, labels);
  const DType dtype = elementary_dtype(kName, logits.dtype());
  const Reduction rows(kName, logits.shape(), -1);
  const Word word = widen(astype(logits, dtype));
  const Exponentials parts = exponentials(rows, word);
  const Array column = astype(expand_dims(labels, -1), DType::int64);
  const Word picked(
      lazy::reshape(lazy::gather(word.array(), column, logits.ndim() - 1), labels.shape()));
  const Word losses = log_of_total(rows, word, parts) - (picked - parts.peak);
  return narrow(Reduction(kName, labels.shape(), kAllAxes).mean(losses), dtype);
}

}  // namespace samebits::nn
