#include "schedule/reorder.h"

#include <algorithm>
#include <numeric>

#include "tile/words.h"

namespace samebits::scheduling {
namespace {

/// The 32-bit registers that a value takes in each thread.
int64_t registers_of(const Stage& stage, const VariableSet& varies, DType dtype) {
  auto bytes = static_cast<int64_t>(size_of(dtype));
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    const Variable& variable = stage.variables[id];
    if (varies[id] && variable.kind == VariableKind::unrolled) bytes *= variable.extent;
  }
  return (bytes + 3) / 4;
}

}  // namespace

bool is_pure(Opcode opcode) {
  return words::has_value(opcode) && opcode != Opcode::bound && opcode != Opcode::accumulator &&
         opcode != Opcode::prefix && opcode != Opcode::carry && opcode != Opcode::current;
}

std::vector<Instruction> rearranged(std::vector<Instruction> instructions,
                                    std::span<const ValueId> order) {
  std::vector<ValueId> renamed(instructions.size(), kNone);
  std::vector<Instruction> result;
  result.reserve(order.size());
  for (const ValueId id : order) {
    renamed[id] = result.size();
    result.push_back(std::move(instructions[id]));
    for (ValueId& operand : result.back().operands) {
      if (operand != kNone) operand = renamed[operand];
    }
  }
  return result;
}

void issue_loads_early(Stage& stage) {
  constexpr int64_t kRegistersInFlight = 64;
  const std::vector<VariableSet> varies = variation(stage);
  // Loads have even ranks, and the work that can run while they are in flight has the next odd one.
  std::vector<int> ranks(stage.instructions.size());
  int first_rank = 0;
  int last_rank = 0;
  int64_t in_flight = 0;
  const auto start_run = [&] {
    first_rank = (last_rank + 2) & ~1;
    in_flight = 0;
  };
  for (ValueId id = 0; id < ranks.size(); ++id) {
    const Instruction& instruction = stage.instructions[id];
    const bool is_load = instruction.opcode == Opcode::load;
    const int64_t registers = is_load ? registers_of(stage, varies[id], instruction.dtype) : 0;
    // When a fault is raised does not matter, so one gather need not wait for another.
    const bool stays = !is_pure(instruction.opcode) && instruction.opcode != Opcode::bound;
    if (stays || (is_load && in_flight + registers > kRegistersInFlight)) {
      start_run();
    }
    in_flight += registers;
    int rank = first_rank;
    for (const ValueId operand : instruction.operands) {
      if (operand == kNone) continue;
      rank = std::max(
          rank, ranks[operand] + (stage.instructions[operand].opcode == Opcode::load ? 2 : 0));
    }
    ranks[id] = is_load ? (rank + 1) & ~1 : rank | 1;
    last_rank = std::max(last_rank, ranks[id]);
    if (stays) start_run();
  }
  std::vector<ValueId> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](ValueId id) { return ranks[id]; });
  stage.instructions = rearranged(std::move(stage.instructions), order);
}

}  // namespace samebits::scheduling
