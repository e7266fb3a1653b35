#pragma once

#include <samebits/array.h>
#include <samebits/operand.h>

#include <vector>

/// Optimisers, with PyTorch's formulas. An update is a function of arrays: under `jit`, with the
/// parameters and the state donated, it works in place. Half types are updated in float32.
namespace samebits::optim {

struct State {
  Array step;  ///< An int32 without axes: how many updates there have been.
  /// For each moment that the optimiser keeps, one array for each parameter.
  std::vector<Array> moments;
};

struct Update {
  std::vector<Array> parameters;
  State state;
};

/// `velocity = momentum * velocity + gradient`, and a step against that. A learning rate may be an
/// array without axes, such as a function of `State::step`.
struct Sgd {
  Operand learning_rate = 1e-3;
  double momentum = 0;
  double weight_decay = 0;  ///< Times the parameter, it is added to the gradient.
  bool nesterov = false;

  [[nodiscard]] State init(const std::vector<Array>& parameters) const;
  [[nodiscard]] Update update(const std::vector<Array>& parameters,
                              const std::vector<Array>& gradients, const State& state) const;
};

/// Adam with decoupled weight decay (Loshchilov and Hutter, 2019).
struct AdamW {
  Operand learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;

  [[nodiscard]] State init(const std::vector<Array>& parameters) const;
  [[nodiscard]] Update update(const std::vector<Array>& parameters,
                              const std::vector<Array>& gradients, const State& state) const;
};

/// The Euclidean norm of all the elements together.
Array global_norm(const std::vector<Array>& arrays);

/// Scales the gradients down, all alike, if their `global_norm` is above `max_norm`.
std::vector<Array> clip_by_global_norm(const std::vector<Array>& gradients, double max_norm);

}  // namespace samebits::optim
