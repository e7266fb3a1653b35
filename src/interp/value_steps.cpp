#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "interp/finding.h"
#include "interp/steps.h"

namespace samebits::interp {
namespace {

/// Sets the elements whose flag is clear.
void fill_unflagged(std::span<const uint8_t> flags, std::byte* elements, size_t size, Bits bits) {
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] == 0) write_element(elements, size, static_cast<int64_t>(i), bits);
  }
}

VariableSet without(VariableSet layout, std::span<const VariableId> variables) {
  for (const VariableId variable : variables) layout.reset(variable);
  return layout;
}

void copy_into(Value& value, const std::byte* elements) {
  std::memcpy(value.elements.data(), elements, value.elements.size());
}

void require_same_in_block(const Value& value) {
  const size_t size = value.elements.size() / value.count;
  // The array equals itself shifted by one element.
  if (std::memcmp(value.elements.data(), value.elements.data() + size,
                  value.elements.size() - size) != 0) {
    throw Finding("divergence", "the threads of a block publish different totals");
  }
}

}  // namespace

bool next_digits(Machine& machine, std::span<const VariableId> variables) {
  for (size_t i = variables.size(); i-- > 0;) {
    int64_t& digit = machine.digits[variables[i]];
    if (++digit < machine.stage.variables[variables[i]].extent) return true;
    digit = 0;
  }
  return false;
}

Step ValueSteps::prepare(ValueId id) {
  const Instruction& instruction = machine_.instruction(id);
  const LaunchState& launch = machine_.launch;
  const auto& expressions = launch.kernel.nest.expressions;
  switch (instruction.opcode) {
    case Opcode::constant:
      return uniform(id, launch.value(expressions[instruction.expression].value));
    case Opcode::scalar:
      return uniform(id, launch.simulation.scalars[expressions[instruction.expression].slot]);
    case Opcode::identity:
      return uniform(id, identity_of(instruction.operation, instruction.dtype));
    case Opcode::map: {
      const ValueId last = instruction.operands[operand_count(instruction.operation) - 1];
      return map(id, instruction.operation, machine_.instruction(last).dtype);
    }
    case Opcode::combine: return map(id, instruction.operation, instruction.dtype);
    case Opcode::finish: return finish(id);
    case Opcode::pad: return pad(id);
    case Opcode::pick: return pick(id);
    case Opcode::choose: return choose(id);
    case Opcode::reduce: return reduce(id);
    case Opcode::accumulator: return accumulator(id);
    case Opcode::exchange: return exchange(id);
    case Opcode::decay:
    case Opcode::multiply:
    case Opcode::accumulate:
      return is_tensor_product(launch.kernel.nest, instruction)
                 ? prepare_tensor_product(machine_, id)
                 : accumulate(id);
    case Opcode::total: return total(id);
    case Opcode::prefix: return prefix(id);
    case Opcode::previous: return previous(id);
    case Opcode::carry: {
      const VariableSet layout = operand_layout(id) | machine_.mentioned(instruction.coordinates);
      return assign(machine_.define(id, layout), id, 0);
    }
    case Opcode::current: return assign(machine_.define(id, operand_layout(id)), id, 0);
    case Opcode::update: return assign(machine_.values[instruction.operands[0]], id, 1);
    default: internal_error("this instruction does more than compute");
  }
}

VariableSet ValueSteps::operand_layout(ValueId id) const {
  VariableSet layout;
  for (const ValueId operand : machine_.instruction(id).operands) {
    if (operand != kNone) layout |= machine_.values[operand].layout;
  }
  return layout;
}

Step ValueSteps::uniform(ValueId id, Bits bits) {
  Value& result = machine_.define(id, {});
  fill(result.elements.data(), result.elements.size(), bits, 1);
  return {};
}

Step ValueSteps::map(ValueId id, Operation operation, DType operand) {
  Value& result = machine_.define(id, operand_layout(id));
  return [&machine = machine_, &result,
          function = map_function(operation, machine_.instruction(id).dtype, operand),
          a = machine_.operand(id, 0, result.layout), b = machine_.operand(id, 1, result.layout),
          c = machine_.operand(id, 2, result.layout)] {
    function(result.elements.data(), machine.fetch(a), machine.fetch(b), machine.fetch(c),
             result.count);
  };
}

Step ValueSteps::finish(ValueId id) {
  const Instruction& finish = machine_.instruction(id);
  Value& result = machine_.define(id, operand_layout(id));
  const bool adds_zero = finish_adds_zero(machine_.launch.kernel.nest, finish);
  std::vector<std::byte> last(result.elements.size());
  fill(last.data(), size_of(finish.dtype),
       adds_zero ? 0 : identity_of(finish.operation, finish.dtype), result.count);
  return [&result, &fold = machine_.values[finish.operands[0]], last = std::move(last),
          combine = map_function(finish.operation, finish.dtype, finish.dtype)] {
    combine(result.elements.data(), fold.elements.data(), last.data(), nullptr, result.count);
  };
}

Step ValueSteps::pad(ValueId id) {
  const Instruction& pad = machine_.instruction(id);
  Value& result = machine_.define(id, operand_layout(id) | machine_.mentioned(pad.coordinates));
  const std::vector<Limit> limits{
      {machine_.ramp(pad.coordinates[0], result.layout), machine_.launch.extent(pad.axis)}};
  return [&machine = machine_, &result, limits, source = machine_.operand(id, 0, result.layout),
          padding = start_of(pad.operation, pad.dtype),
          inside = std::vector<uint8_t>(result.count)]() mutable {
    copy_into(result, machine.fetch(source));
    if (machine.test_limits(limits, inside)) return;
    fill_unflagged(inside, result.elements.data(), source.size, padding);
  };
}

Step ValueSteps::pick(ValueId id) {
  const Instruction& pick = machine_.instruction(id);
  Value& result = machine_.define(id, operand_layout(id).reset(pick.variable));
  return [&machine = machine_, &result, &pick, source = machine_.operand(id, 0, result.layout)] {
    machine.digits[pick.variable] = pick.count;
    copy_into(result, machine.fetch(source));
    machine.digits[pick.variable] = 0;
  };
}

Step ValueSteps::choose(ValueId id) {
  const Instruction& choose = machine_.instruction(id);
  const Affine choice{0, {{choose.variable, 1}}};
  Value& result = machine_.define(id, operand_layout(id) | machine_.mentioned({choice}));
  const std::vector<Limit> is_zero{{machine_.ramp(choice, result.layout), 1}};
  return [&machine = machine_, &result, is_zero, low = machine_.operand(id, 0, result.layout),
          high = machine_.operand(id, 1, result.layout),
          select = map_function(Operation::select, choose.dtype, choose.dtype),
          flags = std::vector<uint8_t>(result.count)]() mutable {
    machine.test_limits(is_zero, flags);
    select(result.elements.data(), flags.data(), machine.fetch(low), machine.fetch(high),
           result.count);
  };
}

Step ValueSteps::exchange(ValueId id) {
  const Instruction& exchange = machine_.instruction(id);
  const std::array bits{exchange.variable, exchange.variables[0]};
  Value& result = machine_.define(id, operand_layout(id).set(bits[0]).set(bits[1]));
  const Value& source = machine_.values[exchange.operands[0]];
  const Ramp index =
      machine_.renamed_index(source.layout, result.layout, bits, std::array{bits[1], bits[0]});
  return [&result, &source, index, size = size_of(exchange.dtype)] {
    copy_indexed(result.elements.data(), size, source.elements.data(), index.table, result.count);
  };
}

Step ValueSteps::reduce(ValueId id) {
  const Instruction& reduce = machine_.instruction(id);
  Value& result = machine_.define(id, operand_layout(id).reset(reduce.variable));
  return [&machine = machine_, &result, &reduce, source = machine_.operand(id, 0, result.layout),
          combine = map_function(reduce.operation, reduce.dtype, reduce.dtype),
          tree = Tree(reduce.operation, reduce.dtype, result.count)]() mutable {
    const std::span variable(&reduce.variable, 1);
    std::byte* const total = result.elements.data();
    tree.clear();
    if (reduce.order == FoldOrder::tree) {
      do {
        tree.push(machine.fetch(source));
      } while (next_digits(machine, variable));
      tree.total(total);
    } else {
      tree.total(total);  // The identity.
      do {
        combine(total, total, machine.fetch(source), nullptr, result.count);
      } while (next_digits(machine, variable));
    }
  };
}

Step ValueSteps::accumulator(ValueId id) {
  // The `accumulate` gives it its layout, and its tree if it has one.
  const Instruction& accumulator = machine_.instruction(id);
  return [&value = machine_.values[id], &tree = trees_[id], size = size_of(accumulator.dtype),
          start = start_of(accumulator.operation, accumulator.dtype)] {
    fill(value.elements.data(), size, start, value.count);
    if (tree) tree->clear();
  };
}

Step ValueSteps::accumulate(ValueId id) {
  const Instruction& accumulate = machine_.instruction(id);
  const ValueId target = accumulate.operands[0];
  const Instruction& accumulator = machine_.instruction(target);
  const DType dtype = accumulator.dtype;
  const size_t outer_loops = machine_.structure.loops[target].size();
  const VariableSet spanned = operand_layout(id) | machine_.divergent(id, outer_loops);
  Value& sum = machine_.define(target, without(spanned, accumulate.variables));
  if (accumulator.order == FoldOrder::tree) {
    trees_[target] = std::make_unique<Tree>(accumulator.operation, dtype, sum.count);
  }
  return [&machine = machine_, &sum, &accumulate, tree = trees_[target].get(),
          a = machine_.operand(id, 1, sum.layout), b = machine_.operand(id, 2, sum.layout),
          limits = machine_.loop_limits(id, sum.layout, outer_loops),
          identity = identity_of(accumulator.operation, dtype),
          combine = map_function(accumulator.operation, dtype, dtype),
          multiply_add = multiply_add_function(dtype),
          select = map_function(Operation::select, dtype, dtype),
          running = std::vector<uint8_t>(sum.count), spare = sum.elements]() mutable {
    // Threads that have left the loop keep their sums; in a tree, the identity does that.
    const bool all_run = limits.empty() || machine.test_limits(limits, running);
    if (tree != nullptr) {
      std::memcpy(spare.data(), machine.fetch(a), spare.size());
      if (!all_run) fill_unflagged(running, spare.data(), a.size, identity);
      tree->push(spare.data());
      return;
    }
    if (!all_run) spare = sum.elements;
    std::byte* const total = sum.elements.data();
    do {
      if (accumulate.opcode == Opcode::decay) {
        multiply_add(total, total, machine.fetch(b), machine.fetch(a), sum.count);
      } else if (b.value != nullptr) {
        multiply_add(total, machine.fetch(a), machine.fetch(b), total, sum.count);
      } else {
        combine(total, total, machine.fetch(a), nullptr, sum.count);
      }
    } while (next_digits(machine, accumulate.variables));
    if (!all_run) select(total, running.data(), total, spare.data(), sum.count);
  };
}

Step ValueSteps::total(ValueId id) {
  const ValueId target = machine_.instruction(id).operands[0];
  const Instruction& accumulator = machine_.instruction(target);
  Value& result = machine_.define(id, operand_layout(id));
  return [&result, &sum = machine_.values[target], tree = trees_[target].get(),
          &queues = machine_.launch.queues,
          combine = map_function(accumulator.operation, accumulator.dtype, accumulator.dtype)] {
    queues.require_retired();
    std::byte* const total = result.elements.data();
    if (tree == nullptr) {
      copy_into(result, sum.elements.data());
    } else {
      tree->total(total);
      combine(total, sum.elements.data(), total, nullptr, result.count);
    }
  };
}

Step ValueSteps::prefix(ValueId id) {
  const Instruction& prefix = machine_.instruction(id);
  Value& result = machine_.define(id, operand_layout(id));
  const bool across_blocks = machine_.structure.loops[id].empty();
  require(!across_blocks || (result.layout & machine_.variables_of(VariableKind::unrolled)).none(),
          "a prefix over blocks has no registers");
  return [&result, across_blocks, &digit = machine_.digits[prefix.variable],
          &source = machine_.values[prefix.operands[0]], &before = predecessors_[id],
          scan = Scan(prefix.operation, prefix.dtype, result.count)]() mutable {
    if (across_blocks) require_same_in_block(source);
    if (digit == 0) scan.clear();
    before.assign(scan.prefix(), scan.prefix() + result.elements.size());
    scan.push(source.elements.data());
    copy_into(result, scan.prefix());
  };
}

Step ValueSteps::previous(ValueId id) {
  return [&result = machine_.define(id, operand_layout(id)),
          &before = predecessors_[machine_.instruction(id).operands[0]]] {
    copy_into(result, before.data());
  };
}

Step ValueSteps::assign(Value& target, ValueId id, size_t position) {
  return [&machine = machine_, &target, source = machine_.operand(id, position, target.layout)] {
    copy_into(target, machine.fetch(source));
  };
}

}  // namespace samebits::interp
