#include <samebits/nn.h>
#include <samebits/ops.h>

#include <numbers>

#include "graph/lazy.h"
#include "ops/elementary.h"
#include "ops/fast.h"
#include "ops/reduction.h"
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

/// The parts that softmax and its logarithm share.
struct Exponentials {
  Word peak;     ///< Each row's maximum.
  Word shifted;  ///< Each element minus that.
  Word weights;  ///< exp(shifted).
  Word total;    ///< Each row's sum of weights.
};

Exponentials exponentials(const Reduction& rows, const Word& x) {
  const Word peak = rows.max(x);
  Word shifted = x - rows.spread(peak);
  if (lazy::current_tier() == Tier::fast) shifted = Word(lazy::marked(shifted.array(), kShifted));
  const Word weights = exp_of_nonpositive(shifted);
  return {peak, shifted, weights, rows.sum(weights)};
}

/// The input of a norm, and its optional weight and bias, as words of one shape.
class Norm {
 public:
  Norm(Name name, const Array& x, const std::optional<Array>& weight,
       const std::optional<Array>& bias)
      : name_(name), rows_(name, x.shape(), -1), dtype_(float_dtype(x.dtype())) {
    for (const std::optional<Array>& given : {weight, bias}) {
      if (!given) continue;
      require_same_device(name, x, *given);
      dtype_ = common_dtype(name, dtype_, given->dtype());
    }
    require_real(name, dtype_);
  }

  [[nodiscard]] const Reduction& rows() const { return rows_; }
  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] Word word(const Array& x, const Shape& shape) const {
    return widen(astype(broadcast(name_, x, shape), dtype_));
  }

  /// Divides each row by its root mean square.
  [[nodiscard]] Word normalised(const Word& x, double eps) const {
    const Word mean_square = rows_.mean(x * x);
    return x * rows_.spread(1 / sqrt(mean_square + mean_square.parameter(eps)));
  }

 private:
  Name name_;
  Reduction rows_;
  DType dtype_;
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
  return maximum(x, zeros_like(x));
}

Array sigmoid(const Array& x) { return on_floats("sigmoid", x, sigmoid_of); }

Array silu(const Array& x) {
  return on_floats("silu", x, [](const Word& word) { return word * sigmoid_of(word); });
}

Array gelu(const Array& x, std::string_view approximate) {
  if (approximate != "none" && approximate != "tanh") {
    fail(ErrorKind::value, "gelu", fmt::format("there is no approximation '{}'", approximate),
         "give 'none' or 'tanh'");
  }
  return on_floats("gelu", x, approximate == "tanh" ? gelu_by_tanh : gelu_by_erf);
}

Array softmax(const Array& x, const Axes& axes) {
  const Reduction rows("softmax", x.shape(), axes);
  const Array result = on_floats("softmax", x, [&](const Word& word) {
    if (rows.count() == 0) return word;
    const Exponentials parts = exponentials(rows, word);
    return parts.weights * rows.spread(1 / parts.total);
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
    return parts.shifted - rows.spread(ops::log(parts.total));
  });
}

Array logsumexp(const Array& x, const Axes& axes, bool keepdims) {
  const Reduction rows("logsumexp", x.shape(), axes);
  const DType dtype = elementary_dtype("logsumexp", x.dtype());
  const Word word = widen(astype(x, dtype));
  if (rows.count() == 0) return rows.result(rows.sum(word).constant(-kInfinity), dtype, keepdims);
  const Exponentials parts = exponentials(rows, word);
  const Word value = select(is_finite(parts.peak), parts.peak + ops::log(parts.total), parts.peak);
  return rows.result(value, dtype, keepdims);
}

Array layer_norm(const Array& x, const std::optional<Array>& weight,
                 const std::optional<Array>& bias, double eps) {
  const Norm norm("layer_norm", x, weight, bias);
  const auto word = [&](const Array& array) { return norm.word(array, x.shape()); };
  const Word values = word(x);
  const Word unit = norm.normalised(values - norm.rows().spread(norm.rows().mean(values)), eps);
  if (weight && bias) return narrow(fma(unit, word(*weight), word(*bias)), norm.dtype());
  if (weight) return narrow(unit * word(*weight), norm.dtype());
  return narrow(bias ? unit + word(*bias) : unit, norm.dtype());
}

Array rms_norm(const Array& x, const std::optional<Array>& weight, double eps) {
  const Norm norm("rms_norm", x, weight, std::nullopt);
  const Word unit = norm.normalised(norm.word(x, x.shape()), eps);
  return narrow(weight ? unit * norm.word(*weight, x.shape()) : unit, norm.dtype());
}

Array cross_entropy(const Array& logits, const Array& labels) {
  constexpr Name kName = "cross_entropy";
  require_labels(kName, logits, labels);
  const DType dtype = elementary_dtype(kName, logits.dtype());
  const Reduction rows(kName, logits.shape(), -1);
  const Exponentials parts = exponentials(rows, widen(astype(logits, dtype)));
  const Array column = astype(expand_dims(labels, -1), DType::int64);
  const Array picked =
      lazy::reshape(lazy::gather(logits, column, logits.ndim() - 1), labels.shape());
  const Word losses = ops::log(parts.total) - (widen(astype(picked, dtype)) - parts.peak);
  return narrow(Reduction(kName, labels.shape(), kAllAxes).mean(losses), dtype);
}

}  // namespace samebits::nn
