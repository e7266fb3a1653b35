#pragma once

#include "ops/rules.h"

namespace samebits::ops {

/// One step of a `fold`, on the variables `counter` and `state`. All its arrays are real.
struct TracedLoop {
  int64_t count = 0;
  lazy::Unknowns variables = 0;
  Array counter;
  Arrays state;
  Arrays initial;
  Arrays next;
};

/// A loop stores no state but its last. So its results take the derivative of a sum, if each step
/// only adds to the state, and else that of the steps written out.
Arrays with_derivatives(Arrays results, const TracedLoop& loop);

}  // namespace samebits::ops
