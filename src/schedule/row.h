#pragma once

#include "schedule/builder.h"

/// The parts of the row generator.
namespace samebits::scheduling {

/// How many bits of the row each part of the machine counts. Loops count the rest.
struct RowBits {
  int vector = 0;
  int lanes = 0;
  int items = 0;  ///< Registers besides the vector's.
  int warps = 0;
  int cluster = 0;
  int grid = 0;
  int streams = 0;            ///< Registers above a loop, so that each reads its own run of memory.
  int run = 0;                ///< That loop's.
  bool pairs_warps = false;   ///< Two warps share a sum's 64 lanes, and so a stretch of the row.
  bool unrolls_rest = false;  ///< Registers count the rest, in place of a loop.
};

/// Whether the rows are so short that a CPU had better transpose them than fold its lanes.
bool transposes_rows(const Analysis& analysis);

/// Adds the parallel digits of a CPU's tile, and returns its share of the row, which takes so many
/// `sweeps`.
RowBits lay_out_cpu_tile(const Analysis& analysis, AxisId lead, int sweeps, Layout& layout);

/// Where each row meets each column over a long inner axis, a CPU's task packs what only its
/// columns need. Otherwise it would load and transpose that again for every row. It may do so
/// first of all, since fusion broadcasts no fold of the row along an inner axis.
void pack_columns(StageBuilder& builder, AxisId lead);

}  // namespace samebits::scheduling
