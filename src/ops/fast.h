#pragma once

#include <optional>

#include "ops/word.h"

/// The rules of the `fast` tier, which docs/numerics.md names. They apply as the Graph is built.
namespace samebits::ops {

/// Whether functions of `x` are to be the hardware's approximations.
bool approximates(const Word& x);

/// `a + b` or `a - b`, as one fma if either is a pending product and the tier allows.
Word add_contracted(Operation operation, const Word& a, const Word& b);

/// The float32 input of the pending softmax over the last axis that gives `weights`, if the tier
/// allows a rule to replace it and no derivative is being taken.
std::optional<Word> scores_behind(const Array& weights);

}  // namespace samebits::ops
