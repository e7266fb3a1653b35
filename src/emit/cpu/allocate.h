#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "emit/cpu/code.h"

namespace samebits::cpu {

/// Instructions, labels and moves on physical registers.
struct Allocated {
  std::vector<Step> steps;
  int64_t frame_bytes = 0;
};

/// Linear scan that knows loops. A value keeps one register until that is needed more elsewhere,
/// and then stays in memory, which it enters before the loop or branch that took the register: so
/// nothing is saved or restored in a loop that does not use it. Constants are never stored.
/// Bit i of `available` offers register i of that bank.
Allocated allocate_registers(const Code& code, const std::array<uint32_t, kBanks>& available);

}  // namespace samebits::cpu
