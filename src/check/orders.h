#pragma once

#include <span>

#include "check/fact.h"

/// Compares the steps that a kernel took with the orders that Graph defines.
namespace samebits::checker {

/// Shows that steps that start at 0 take each of the first `extent` elements once and, if the
/// result depends on it, in the order of graph/orders.h.
void check_complete(const Expression& fold, std::span<const Step> steps, int64_t extent);

/// Shows that the steps of a scan make a binary tree over neighbours. Returns its width.
int64_t tree_width(const Expression& scan, std::span<const Step> steps);

}  // namespace samebits::checker
