#include "emit/ptx/products.h"

#include <algorithm>
#include <map>
#include <utility>

#include "emit/ptx/primitives.h"

namespace samebits::ptx {
namespace {

struct Product {
  size_t total;
  Operand left;
  Operand right;
};

}  // namespace

// The totals that share a left factor form a row. Rows run forward and backward in turn, so that
// neighbours always share a factor.
void add_products(Frame& frame, ValueId id, std::vector<Operand>& totals) {
  const Instruction& accumulate = frame.instruction(id);
  const ValueId accumulator = accumulate.operands[0];
  std::map<size_t, std::vector<Product>> rows;
  frame.indices.unroll(frame.registers(accumulator), [&] {
    rows[frame.position(accumulate.operands[1])].push_back(
        {frame.position(accumulator), frame.operand(id, 1).name, frame.operand(id, 2).name});
  });
  for (bool is_backward = false; auto& [position, row] : rows) {
    if (std::exchange(is_backward, !is_backward)) std::ranges::reverse(row);
    for (const auto& [total, left, right] : row)
      totals[total] = multiply_add(frame.code, accumulate.dtype, left, right, totals[total]);
  }
}

}  // namespace samebits::ptx
