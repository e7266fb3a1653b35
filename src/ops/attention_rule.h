#pragma once

#include <optional>

#include "ops/rules.h"

namespace samebits::ops {

/// The derivative of attention. Its inputs are q, k, v and perhaps a mask, with equal leading axes.
/// With a `reach`, row i sees the keys up to i + reach.
tape::Rule attention_rule(double scale, std::optional<int64_t> reach);

}  // namespace samebits::ops
