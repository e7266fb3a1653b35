#include "check/orders.h"

#include <algorithm>

#include "check/nest_form.h"
#include "check/obligation.h"
#include "graph/orders.h"

namespace samebits::checker {
namespace {

using enum Obligation;

/// Leaves out the parts that start past the extent. They are all the identity, which can change
/// only the sign of a zero sum, and every sum ends by adding +0.
std::vector<Step> effective(std::span<const Step> steps, int64_t extent) {
  std::vector<Step> result;
  for (Step step : steps) {
    step.count = std::min(step.count, ceiling_of(extent, step.stride));
    if (step.count > 1) result.push_back(step);
  }
  return result;
}

void check_cover(std::vector<Step> steps, int64_t extent) {
  std::ranges::sort(steps, {}, &Step::stride);
  int64_t covered = 1;
  for (const Step& step : steps) {
    require(step.stride == covered, coverage, "the fold skips or repeats elements");
    covered = times(covered, step.count);
  }
  require(covered >= extent, coverage, "the fold stops short of its axis's extent");
}

/// Up to three parts, a chain and a tree are the same.
bool has_order(const Step& step, FoldOrder order) { return step.order == order || step.count <= 3; }

/// The distances at which trees join pairs, in the order in which they do.
std::vector<int64_t> distances_of(std::span<const Step> steps) {
  std::vector<int64_t> distances;
  for (const Step& step : steps) {
    require(!step.fused && has_order(step, FoldOrder::tree), order,
            "a chain stands where a tree is due");
    for (int64_t parts = 1; parts < step.count; parts = times(parts, 2)) {
      distances.push_back(times(step.stride, parts));
    }
  }
  return distances;
}

std::vector<int64_t> doublings(int64_t first, int64_t extent) {
  std::vector<int64_t> distances;
  for (int64_t distance = first; distance < extent; distance = times(distance, 2)) {
    distances.push_back(distance);
  }
  return distances;
}

void check_sum_order(std::span<const Step> steps, int64_t extent) {
  std::vector<int64_t> due = doublings(kSumLanes, extent);
  for (int64_t distance = kSumLanes / 2; distance >= 1; distance /= 2) {
    if (distance < extent) due.push_back(distance);
  }
  require(distances_of(steps) == due, order,
          "the index bits are not folded in the order 6, 7, ..., then 5 down to 0");
}

void check_dot_order(std::span<const Step> steps, int64_t extent, Tier tier) {
  const auto take_chain = [&](int64_t stride, int64_t length, bool fused) {
    if (stride >= extent) return;
    require(!steps.empty() && steps[0].stride == stride && steps[0].fused == fused &&
                steps[0].count == ceiling_of(std::min(length, extent), stride) &&
                has_order(steps[0], FoldOrder::chain),
            order,
            fused ? "the products are not added in chains of 256 fmas, or of a segment's steps"
                  : "the chains are not added left to right within segments");
    steps = steps.subspan(1);
  };
  take_chain(1, tier == Tier::exact ? kDotChain : kDotSegment, true);
  if (tier == Tier::exact) take_chain(kDotChain, kDotSegment, false);
  require(distances_of(steps) == doublings(kDotSegment, extent), order,
          "the segments do not form a tree over neighbours");
}

}  // namespace

void check_complete(const Expression& fold, std::span<const Step> steps, int64_t extent) {
  const std::vector<Step> taken = effective(steps, extent);
  check_cover(taken, extent);
  if (!is_ordered(fold_operation(fold), fold.dtype)) return;
  if (fold.kind == ExpressionKind::dot) {
    check_dot_order(taken, extent, fold.tier);
  } else if (fold.kind == ExpressionKind::decay) {
    require(steps.size() <= 1 && (steps.empty() || steps[0].fused), order,
            "a decay is not one chain");
  } else {
    check_sum_order(taken, extent);
  }
}

int64_t tree_width(const Expression& scan, std::span<const Step> steps) {
  int64_t width = 1;
  for (const Step& step : steps) {
    require(step.stride == width && is_power_of_two(step.count) &&
                (has_order(step, FoldOrder::tree) || !is_ordered(scan.operation, scan.dtype)),
            order, "a block's total is not a binary tree over neighbours");
    width = times(width, step.count);
  }
  return width;
}

}  // namespace samebits::checker
