#include "check/reuse.h"

#include <algorithm>
#include <string>
#include <vector>

#include "check/obligation.h"

namespace samebits {

// Only the thread that stores an element uses what it has loaded from there: a kernel without folds
// and regions passes nothing between threads.
bool may_overwrite(const Checked& checked, uint32_t input, uint32_t output) {
  const Kernel& kernel = checked.kernel();
  const Nest& nest = kernel.nest;
  const auto is_parallel = [](const Axis& axis) { return axis.role == AxisRole::parallel; };
  if (kernel.stages.size() != 1 || !kernel.regions.empty() ||
      !std::ranges::all_of(nest.axes, is_parallel)) {
    return false;
  }
  const std::vector<Instruction>& instructions = kernel.stages[0].instructions;
  const auto writes_output = [&](const Instruction& each) {
    return each.opcode == Opcode::store && each.slot == output;
  };
  if (std::ranges::count_if(instructions, writes_output) != 1) return false;
  const auto store = std::ranges::find_if(instructions, writes_output);
  int loads = 0;
  for (auto each = instructions.begin(); each != instructions.end(); ++each) {
    if (each->opcode == Opcode::exchange) return false;
    if (each->opcode == Opcode::store &&
        (each->coordinates != store->coordinates || each->variables != store->variables ||
         each->mask != store->mask)) {
      return false;
    }
    if (each->opcode != Opcode::load || nest.expressions[each->expression].slot != input) continue;
    // A driver may move a load past the store unless the stored value needs it.
    if (++loads > 1 && nest.outputs.size() > 1) return false;
    if (each > store || each->coordinates != store->coordinates ||
        size_of(each->dtype) != size_of(store->dtype) ||
        nest.expressions[each->expression].formula != nest.outputs[output].offset) {
      return false;
    }
  }
  return true;
}

void check_leases(std::span<const Lease> leases, int64_t arena_bytes) {
  using namespace checker;
  const auto check_all = [&] {
    std::vector<Lease> live;
    size_t step = 0;
    for (const Lease& lease : leases) {
      require(lease.first >= step && lease.last >= lease.first, Obligation::form,
              "the leases are out of order");
      step = lease.first;
      require(lease.offset >= 0 && plus(lease.offset, lease.bytes) <= arena_bytes,
              Obligation::bounds, "a lease lies outside it");
      std::erase_if(live, [&](const Lease& other) { return other.last < step; });
      for (const Lease& other : live) {
        require(other.offset >= lease.offset + lease.bytes ||
                    lease.offset >= other.offset + other.bytes,
                Obligation::race, "two live buffers overlap");
      }
      live.push_back(lease);
    }
  };
  at_place(check_all, [] { return std::string("an arena"); });
}

}  // namespace samebits
