#include <samebits/ops.h>
#include <samebits/optim.h>

#include <array>

#include "ops/arguments.h"
#include "ops/word.h"

namespace samebits::optim {

using namespace ops;

namespace {

using Arrays = std::vector<Array>;

void require_below(Name name, std::string_view what, double value, double limit = kInfinity) {
  if (value >= 0 && value < limit) return;
  fail(ErrorKind::value, name, fmt::format("{} is {}", what, value),
       fmt::format("give a number that is at least 0 and below {}", limit));
}

void require_rate(Name name, const Operand& rate) {
  if (const Scalar* number = rate.scalar()) {
    require_below(name, "the learning rate", number->real());
  } else if (rate.array().ndim() != 0) {
    fail(ErrorKind::value, name,
         fmt::format("the learning rate has shape {}", shape_text(rate.array().shape())),
         "give a number, or an array without axes");
  }
}

void check(const Sgd& settings) {
  require_rate("SGD", settings.learning_rate);
  require_below("SGD", "momentum", settings.momentum);
  require_below("SGD", "weight_decay", settings.weight_decay);
}

void check(const AdamW& settings) {
  require_rate("AdamW", settings.learning_rate);
  require_below("AdamW", "the first beta", settings.beta1, 1);
  require_below("AdamW", "the second beta", settings.beta2, 1);
  require_below("AdamW", "eps", settings.eps);
  require_below("AdamW", "weight_decay", settings.weight_decay);
}

State fresh_state(Name name, const Arrays& parameters, size_t moments) {
  State state{zeros({}, DType::int32, parameters.empty() ? Device() : parameters[0].device())};
  for (const Array& x : parameters) require_float(name, x.dtype());
  for (size_t i = 0; i < moments * parameters.size(); ++i) {
    const Array& x = parameters[i % parameters.size()];
    state.moments.push_back(zeros_like(x, word_dtype(x.dtype())));
  }
  return state;
}

/// Requires `each` arrays for every parameter, of its shape.
void require_matching(Name name, std::string_view what, const Arrays& arrays,
                      const Arrays& parameters, size_t each) {
  constexpr std::string_view kFix =
      "pass the gradients of these parameters, and the state that init made for them";
  if (arrays.size() != each * parameters.size()) {
    fail(ErrorKind::value, name,
         fmt::format("there are {} {} for {} parameters", arrays.size(), what, parameters.size()),
         kFix);
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Array& x = parameters[i % parameters.size()];
    require_float(name, x.dtype());
    require_float(name, arrays[i].dtype());
    if (arrays[i].shape() == x.shape()) continue;
    fail(ErrorKind::value, name,
         fmt::format("parameter {} has shape {}, and one of its {} has {}", i % parameters.size(),
                     shape_text(x.shape()), what, shape_text(arrays[i].shape())),
         kFix);
  }
}

Update next_step(Name name, const Arrays& parameters, const Arrays& gradients, const State& state,
                 size_t moments) {
  require_matching(name, "gradients", gradients, parameters, 1);
  require_matching(name, "moments", state.moments, parameters, moments);
  return {parameters, {state.step + 1, state.moments}};
}

Array rate_like(const Operand& rate, const Array& x) {
  const Scalar* number = rate.scalar();
  return number ? full({}, *number, x.dtype(), x.device()) : astype(rate.array(), x.dtype());
}

/// `1 - beta ** step`, without the cancellation. The host's own logarithm could differ by machine.
Array warmed_up(double beta, const Array& step, DType dtype) {
  return -expm1(astype(step, dtype) * log1p(full({}, beta - 1, dtype, step.device())));
}

}  // namespace

State Sgd::init(const Arrays& parameters) const {
  check(*this);
  return fresh_state("SGD", parameters, momentum == 0 ? 0 : 1);
}

Update Sgd::update(const Arrays& parameters, const Arrays& gradients, const State& state) const {
  check(*this);
  Update next = next_step("SGD", parameters, gradients, state, momentum == 0 ? 0 : 1);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Array x = widen(parameters[i]).array();
    Array direction = astype(gradients[i], x.dtype());
    if (weight_decay != 0) direction = fma(x, weight_decay, direction);
    if (momentum != 0) {
      Array& velocity = next.state.moments[i];
      velocity = fma(velocity, momentum, direction);
      direction = nesterov ? fma(velocity, momentum, direction) : velocity;
    }
    next.parameters[i] =
        astype(fma(direction, -rate_like(learning_rate, x), x), parameters[i].dtype());
  }
  return next;
}

State AdamW::init(const Arrays& parameters) const {
  check(*this);
  return fresh_state("AdamW", parameters, 2);
}

Update AdamW::update(const Arrays& parameters, const Arrays& gradients, const State& state) const {
  check(*this);
  Update next = next_step("AdamW", parameters, gradients, state, 2);
  struct Factors {
    Array kept;
    Array stride;
    Array unbias;
  };
  std::array<std::optional<Factors>, 2> by_width;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Array x = widen(parameters[i]).array();
    std::optional<Factors>& factors = by_width.at(x.dtype() == DType::float64 ? 1 : 0);
    if (!factors) {
      const Array rate = rate_like(learning_rate, x);
      factors = {1 - (rate * weight_decay), -rate / warmed_up(beta1, next.state.step, x.dtype()),
                 1 / sqrt(warmed_up(beta2, next.state.step, x.dtype()))};
    }
    const Array gradient = astype(gradients[i], x.dtype());
    Array& mean = next.state.moments[i];
    Array& square = next.state.moments[parameters.size() + i];
    mean = fma(mean, beta1, gradient * (1 - beta1));
    square = fma(square, beta2, gradient * gradient * (1 - beta2));
    const Array direction = mean / fma(sqrt(square), factors->unbias, eps);
    next.parameters[i] =
        astype(fma(direction, factors->stride, x * factors->kept), parameters[i].dtype());
  }
  return next;
}

Array global_norm(const Arrays& arrays) {
  Arrays squares;
  for (const Array& x : arrays) {
    require_float("global_norm", x.dtype());
    squares.push_back(sum(square(widen(x).array())));
  }
  if (squares.empty()) return zeros({});
  Array total = squares[0];
  for (size_t i = 1; i < squares.size(); ++i) total += squares[i];
  return sqrt(total);
}

Arrays clip_by_global_norm(const Arrays& gradients, double max_norm) {
  if (!(max_norm > 0)) {
    fail(ErrorKind::value, "clip_by_global_norm", fmt::format("max_norm is {}", max_norm),
         "give a positive number");
  }
  const Array scale = minimum(max_norm / global_norm(gradients), 1);
  Arrays clipped;
  for (const Array& x : gradients) clipped.push_back(astype(widen(x).array() * scale, x.dtype()));
  return clipped;
}

}  // namespace samebits::optim
