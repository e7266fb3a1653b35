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
  explicit Product(const Analysis& analysis);

  ExpressionId dot = kNone;
  std::array<Factor, 2> factors;
  size_t wide = 1;  ///< The factor along whose axis the lanes run first.

  [[nodiscard]] const Factor& columns() const { return factors[wide]; }
  [[nodiscard]] const Factor& rows() const { return factors[1 - wide]; }
};

/// Gives both factors at a point, inside all the loops of the contracted axis.
using FactorSource = std::function<std::array<ValueId, 2>(const Point&)>;
/// Runs on entering a loop of the contracted axis.
using LoopHook = std::function<void(const Digit&, const Point&)>;

/// Adds the digits of the contracted axis: `registers` unrolled steps, a loop up to `step`, and a
/// loop up to the end of a chain.
void lay_out_chain(Layout& layout, AxisId row, int64_t registers, int64_t step);
/// Adds loops over the chains of a segment and over the segments.
void lay_out_chain_loops(Layout& layout, AxisId row);

/// Runs the loops of the contracted axis in Dot's order, and returns the unfinished total.
ValueId contract(StageBuilder& builder, const Product& product, const Point& point,
                 const FactorSource& source, const LoopHook& on_loop = {});

/// Finishes the dot, and computes and stores the outputs.
void store_product(StageBuilder& builder, const Product& product, const Point& point,
                   ValueId total);

/// Tiles that stream through rings in shared memory. Returns false, having done nothing, if the
/// product is too small for that to pay.
bool generate_staged_product(const Analysis& analysis, const Product& product, Kernel& kernel);

/// Register tiles that read global memory or, on a CPU, a packed panel.
void generate_direct_product(const Analysis& analysis, const Product& product, bool plain,
                             Kernel& kernel);

}  // namespace samebits::scheduling
