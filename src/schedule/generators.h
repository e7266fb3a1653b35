#pragma once

#include "schedule/analysis.h"
#include "tile/tile.h"

/// One generator for each loop structure. Each fills in the kernel's name, regions and stages.
namespace samebits::scheduling {

/// No row: every element stands alone.
void generate_map(const Analysis& analysis, bool plain, Kernel& kernel);
/// No row, but reductions along paired axes, which lie in lanes and registers.
void generate_network(const Analysis& analysis, bool plain, Kernel& kernel);
/// Any chain of reductions along the row, whose results may be broadcast back.
void generate_row(const Analysis& analysis, bool plain, Kernel& kernel);
/// One scan along the row.
void generate_scan(const Analysis& analysis, bool plain, Kernel& kernel);
/// Decays along the row, with the scans, reductions and dots that they nest.
void generate_decay(const Analysis& analysis, bool plain, Kernel& kernel);
/// A matrix with long rows times a vector. Returns false, having done nothing, for other products.
bool generate_vector_product(const Analysis& analysis, Kernel& kernel);
/// One dot along the row.
void generate_contraction(const Analysis& analysis, bool plain, Kernel& kernel);

}  // namespace samebits::scheduling
