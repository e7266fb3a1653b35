#pragma once

#include <array>
#include <functional>

#include "schedule/builder.h"

/// The parts of the contraction generator.
namespace samebits::scheduling {

struct Factor {
  ExpressionId expression = kNone;
  ExpressionId source = kNone;  ///< What it is a cast of, or else itself.
  AxisId axis = kNone;          ///< The longest parallel axis that only this factor has.
  bool runs_along_row = false;  ///< Its memory is contiguous along the contracted axis.
};

/// A dot, seen as a matrix product.
struct Product {
  Product(const Analysis& analysis, ExpressionId dot);

  ExpressionId dot = kNone;
  std::array<Factor, 2> factors;
  size_t wide = 1;  ///< The factor along whose axis the lanes run first.

  [[nodiscard]] const Factor& columns() const { return factors[wide]; }
  [[nodiscard]] const Factor& rows() const { return factors[1 - wide]; }
};

/// The way to the digits of a contracted axis.
struct ChainShape {
  int64_t registers =
      1;             ///< How much of the axis is unrolled, at least a step of the tensor cores.
  int64_t tile = 0;  ///< If set, a loop counts up to this much, and the next one counts tiles.
  bool on_cores = false;  ///< The lowest digits are a fragment's.
};

/// Adds the digits of a dot's axis up to the end of a chain.
void lay_out_chain(Layout& layout, const Nest& nest, ExpressionId dot, ChainShape shape);
/// Adds loops over the chains of a segment and over the segments.
void lay_out_chain_loops(Layout& layout, AxisId axis);

/// Completes and appends an `accumulate`, whose variables are the unrolled digits, at a point
/// inside all the loops of the contracted axis.
using Accumulation = std::function<void(Instruction, const Point&)>;
/// Gives a factor at such a point.
using FactorSource = std::function<ValueId(const Point&)>;
/// Runs on entering a loop of the contracted axis.
using LoopHook = std::function<void(const Digit&, const Point&)>;

/// The factor, computed from its operands and padded.
FactorSource computed(StageBuilder& builder, ExpressionId dot, ExpressionId factor);
/// Each lane multiplies its own elements.
Accumulation in_lanes(StageBuilder& builder, FactorSource left, FactorSource right);

/// Runs the loops among `digits` in Dot's order, and returns the unfinished total.
ValueId contract(StageBuilder& builder, ExpressionId dot, const Digits& digits, const Point& point,
                 const Accumulation& accumulation, const LoopHook& on_loop = {});

/// Computes a dot over an inner axis, each lane on its own.
ValueId contract_inner_axis(StageBuilder& builder, ExpressionId dot, Point point);

/// Finishes the dot, and computes and stores the outputs.
void store_product(StageBuilder& builder, const Product& product, const Point& point,
                   ValueId total);

// The first two of these forms return false, having done nothing, if they do not suit the product.

/// Warpgroups that multiply what a producer puts into queues.
bool generate_queued_product(const Analysis& analysis, const Product& product, Kernel& kernel);

/// Tiles that stream through rings in shared memory.
bool generate_staged_product(const Analysis& analysis, const Product& product, Kernel& kernel);

/// Register tiles that read global memory or, on a CPU, a packed panel.
void generate_direct_product(const Analysis& analysis, const Product& product, bool plain,
                             Kernel& kernel);

}  // namespace samebits::scheduling
