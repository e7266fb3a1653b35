#include <algorithm>

#include "interp/finding.h"
#include "interp/steps.h"
#include "interp/tensor.h"

namespace samebits::interp {
namespace {

constexpr size_t kMaxStep = 16;

/// One operand of a tensor product, as each element of the accumulator sees it.
class Factor {
 public:
  /// `depth` counts a step, the lowest digit first. `own` are the variables that go by the names
  /// `renamed` in the accumulator.
  Factor(Machine& machine, ValueId id, const VariableSet& layout, std::span<const VariableId> depth,
         std::span<const VariableId> own, std::span<const VariableId> renamed)
      : value_(machine.values[id]), dtype_(machine.instruction(id).dtype), numbers_(value_.count) {
    // While the accumulator's elements are counted, the step's variables stand at zero.
    std::vector from(own.begin(), own.end());
    std::vector to(renamed.begin(), renamed.end());
    from.insert(from.end(), depth.begin(), depth.end());
    to.resize(from.size(), machine.instruction(0).variable);
    index_ = machine.renamed_index(value_.layout, layout, from, to);
    std::erase_if(index_.outside.terms,
                  [&](const AffineTerm& term) { return term.variable == to.back(); });
    const Affine strides = machine.index_into(value_.layout, {}).outside;
    for (const VariableId variable : depth) {
      const auto term = std::ranges::find(strides.terms, variable, &AffineTerm::variable);
      const size_t count = within_.size();
      for (size_t i = count; i < count * machine.stage.variables[variable].extent; ++i) {
        within_.push_back(within_[i - count] +
                          (term == strides.terms.end() ? 0 : term->coefficient));
      }
    }
  }

  void decode() {
    for (size_t i = 0; i < numbers_.size(); ++i) {
      numbers_[i] = tensor_operand(
          dtype_, read_element(value_.elements.data(), size_of(dtype_), static_cast<int64_t>(i)));
    }
  }
  void move_to(const std::vector<int64_t>& digits) { base_ = index_.base(digits); }

  std::span<const TensorNumber> step_for(size_t element) {
    const TensorNumber* first = &numbers_[base_ + index_.table[element]];
    for (size_t k = 0; k < within_.size(); ++k) step_[k] = first[within_[k]];
    return std::span(step_).first(within_.size());
  }

 private:
  const Value& value_;
  DType dtype_;
  std::vector<TensorNumber> numbers_;
  Ramp index_;
  std::vector<int64_t> within_{0};
  int64_t base_ = 0;
  std::array<TensorNumber, kMaxStep> step_;
};

/// Takes the last variables of a replay, which count one step, and returns them lowest first.
std::vector<VariableId> take_step(const Stage& stage, std::vector<VariableId>& chain, DType dtype) {
  std::vector<VariableId> depth;
  int64_t products = 1;
  for (; !chain.empty() && products < tensor_step(dtype); chain.pop_back()) {
    depth.push_back(chain.back());
    products *= std::min<int64_t>(stage.variables[chain.back()].extent, 2 * kMaxStep);
  }
  require(products == tensor_step(dtype), "a replay's last variables count one step");
  return depth;
}

}  // namespace

Step prepare_tensor_product(Machine& machine, ValueId id) {
  const Instruction& product = machine.instruction(id);
  const auto [target, left, right] = product.operands;
  std::vector<VariableId> chain = product.variables;
  std::vector<Fragment> fragments = product.fragments;
  // Before Hopper, tensor cores keep a bit less.
  int kept_bits = machine.launch.profile.architecture >= 90 ? kKeptBits : kKeptBits - 1;
  if (product.opcode == Opcode::accumulate) {
    const std::vector depth = take_step(machine.stage, chain, machine.instruction(left).dtype);
    fragments = {{.columns = depth}, {.rows = depth}, {}};
    kept_bits = kKeptBits;
  }
  const size_t outer_loops = machine.structure.loops[target].size();
  VariableSet layout = (machine.values[left].layout & ~variables_of(fragments[0])) |
                       (machine.values[right].layout & ~variables_of(fragments[1])) |
                       variables_of(fragments[2]) | machine.divergent(id, outer_loops);
  for (const VariableId variable : chain) layout.reset(variable);
  Value& sum = machine.define(target, layout);

  return [&machine, &product, &sum, chain, kept_bits,
          a = Factor(machine, left, layout, fragments[0].columns, fragments[0].rows,
                     fragments[2].rows),
          b = Factor(machine, right, layout, fragments[1].rows, fragments[1].columns,
                     fragments[2].columns),
          limits = machine.loop_limits(id, layout, outer_loops),
          running = std::vector<uint8_t>(sum.count)]() mutable {
    for (const ValueId operand : product.operands) {
      const Instruction& matrix = machine.instruction(operand);
      if (matrix.opcode == Opcode::matrix) machine.launch.queues.start_multiplying(matrix.slot);
    }
    machine.test_limits(limits, running);
    a.decode();
    b.decode();
    auto* const totals = reinterpret_cast<uint32_t*>(sum.elements.data());
    do {
      a.move_to(machine.digits);
      b.move_to(machine.digits);
      for (size_t i = 0; i < sum.count; ++i) {
        if (running[i] != 0)
          totals[i] = add_products(totals[i], a.step_for(i), b.step_for(i), kept_bits);
      }
    } while (next_digits(machine, chain));
  };
}

}  // namespace samebits::interp
