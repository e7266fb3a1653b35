#include "runtime/arena.h"

#include <algorithm>

#include "check/reuse.h"

namespace samebits {
namespace {

constexpr int64_t kAlignment = 256;

/// Gives each lease the lowest offset at which it fits, the largest lease first. Returns the end.
int64_t place(std::vector<Lease>& leases) {
  std::vector<Lease*> order;
  order.reserve(leases.size());
  for (Lease& lease : leases) order.push_back(&lease);
  std::ranges::stable_sort(order, std::greater(), &Lease::bytes);
  std::vector<const Lease*> placed;  // By offset.
  int64_t end = 0;
  for (Lease* const lease : order) {
    for (const Lease* other : placed) {
      if (other->last < lease->first || lease->last < other->first) continue;
      if (other->offset >= lease->offset + lease->bytes) break;
      lease->offset = std::max(lease->offset, other->offset + other->bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, lease->offset, {}, &Lease::offset), lease);
    end = std::max(end, lease->offset + lease->bytes);
  }
  return end;
}

}  // namespace

Arena::Arena(const Plan& plan, const Kernels& kernels)
    : buffers(plan.buffers.size(), kOutside), scratch(plan.steps.size()) {
  std::vector<size_t> last(plan.buffers.size(), SIZE_MAX);
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (const BufferId dead : plan.steps[step].dead) last[dead] = step;
  }
  std::vector<Lease> leases;
  std::vector<int64_t*> offsets;
  const auto add = [&](size_t first, size_t end, int64_t size, int64_t& offset) {
    leases.push_back({first, end, (size + kAlignment - 1) / kAlignment * kAlignment});
    offsets.push_back(&offset);
  };
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    const int64_t size = kernels[step]->executable->scratch_bytes();
    if (size > 0) add(step, step, size, scratch[step]);
    for (const BufferId output : plan.steps[step].outputs) {
      if (last[output] != SIZE_MAX)
        add(step, last[output], plan.buffers[output].bytes, buffers[output]);
    }
  }
  bytes = place(leases);
  check_leases(leases, bytes);
  for (size_t i = 0; i < leases.size(); ++i) *offsets[i] = leases[i].offset;
}

}  // namespace samebits
