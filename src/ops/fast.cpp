#include "ops/fast.h"

#include "graph/tape.h"
#include "ops/targets.h"

namespace samebits::ops {
namespace {

bool is_fast() { return lazy::current_tier() == Tier::fast; }

bool is_fast_map(const Node& node) { return node.kind == NodeKind::map && node.tier == Tier::fast; }

std::optional<Word> find_scores(const Array& x) {
  const auto [node, operands] = lazy::origin_of(x);
  if (!is_fast_map(node)) return std::nullopt;
  if (has_mark(node, kShifted)) return Word(operands[0]);
  // Each operand in between is a constant, or leads there.
  for (int i = 0; i < operand_count(node); ++i) {
    if (std::optional<Word> scores = find_scores(operands.at(i))) return scores;
  }
  return std::nullopt;
}

}  // namespace

bool approximates(const Word& x) {
  if (!is_fast() || x.dtype() != DType::float32) return false;
  const Device device = x.array().device();
  return is_cuda(device) || is_webgpu(device);
}

Word add_contracted(Operation operation, const Word& a, const Word& b) {
  if (!is_fast() || !is_float(a.dtype())) return apply(operation, a, b);
  const bool subtracts = operation == Operation::subtract;
  for (const bool is_first : {true, false}) {
    const auto [node, factors] = lazy::origin_of((is_first ? a : b).array());
    if (!is_fast_map(node) || node.operation != Operation::multiply) continue;
    const Word left(factors[0]);
    const Word right(factors[1]);
    const Word sum =
        is_first ? fma(left, right, subtracts ? -b : b) : fma(subtracts ? -left : left, right, a);
    return Word(lazy::marked(sum.array(), kContracted));
  }
  return apply(operation, a, b);
}

std::optional<Word> scores_behind(const Array& weights) {
  if (!is_fast() || tape::is_recording() || !has_mark(lazy::origin_of(weights).node, kSoftmax))
    return std::nullopt;
  return find_scores(weights);
}

}  // namespace samebits::ops
