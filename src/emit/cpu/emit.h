#pragma once

#include <cstddef>
#include <cstdint>

#include "check/checked.h"
#include "emit/cpu/machine.h"

/// Checked Tile to machine code: one function for each stage, which runs a range of its blocks.
namespace samebits::cpu {

using StageFunction = void (*)(const uint64_t* launch, const uint64_t* task);

/// Where a stage finds what all its blocks share.
struct LaunchWords {
  explicit LaunchWords(const Nest& nest)
      : outputs(kInputs + nest.input_count),
        arguments(outputs + nest.outputs.size()),
        scalars(arguments + nest.parameters.size()),
        count(scalars + nest.scalar_count) {}

  static constexpr size_t kScratch = 0;
  static constexpr size_t kFault = 1;
  static constexpr size_t kInputs = 2;
  size_t outputs;
  size_t arguments;
  size_t scalars;
  size_t count;
};

/// Where a stage finds its range of blocks, of which there is at least one.
struct TaskWords {
  static constexpr size_t kShared = 0;
  static constexpr size_t kBlocks = 1;
  /// How many values grid instruction `grid` takes.
  static constexpr size_t count(size_t grid) { return 2 + (2 * grid); }
  /// Its value in the first block.
  static constexpr size_t first(size_t grid) { return 3 + (2 * grid); }
};

/// The bytes of the regions of one space that come before region `end`, which is where that starts.
int64_t region_offset(const Kernel& kernel, Space space, size_t end);

Assembly emit(const Checked& checked, bool with_text);

}  // namespace samebits::cpu
