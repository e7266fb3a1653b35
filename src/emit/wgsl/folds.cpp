#include "emit/wgsl/folds.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "emit/wgsl/primitives.h"

namespace samebits::wgsl {

Bits start_of(const Instruction& fold) {
  return fold.operation == Operation::add ? 0 : identity_of(fold.operation, fold.dtype);
}

namespace {

/// The most steps that the loop has, or that any element of the thread asks for.
Name step_count(Frame& frame, const Instruction& loop) {
  const int64_t extent = frame.unroller.most_values(loop.variable);
  if (loop.operands[0] == kNone) return word(extent);
  const auto combined = [&](Operation operation, const Element& a, const Element& b) {
    return primitive(frame.code, operation, DType::int64, DType::int64, std::array{a, b});
  };
  Element most = constant(frame.code, DType::int64, 0);
  for (const Element& element : frame.tiles[loop.operands[0]]) {
    most = combined(Operation::maximum, most, element);
  }
  most = combined(Operation::minimum, most, constant(frame.code, DType::int64, extent));
  return frame.code.let("{}.x", most.name);
}

}  // namespace

Tile Folds::fold(ValueId id, Tile left, Tile right) {
  return frame_.apply(id, frame_.instruction(id).dtype, {std::move(left), std::move(right)});
}

Tile Folds::values_of(const Tile& variables) {
  Tile values;
  for (const Element& variable : variables) values.push_back({code_.snapshot(variable.name)});
  return values;
}

Tile Folds::variables_from(Tile values) {
  for (Element& element : values) element = {code_.variable(element.name)};
  return values;
}

void Folds::assign(const Tile& variables, const Tile& values) {
  for (size_t i = 0; i < values.size(); ++i)
    code_.line("{} = {};", variables[i].name, values[i].name);
}

void Folds::start(ValueId id, Bits bits, VariableId tree_loop, size_t stacks_each) {
  const Instruction& instruction = frame_.instruction(id);
  State& state = states_[id] = {};
  state.fold = id;
  state.running =
      variables_from(Tile(frame_.unroller.position_count(id), {literal(instruction.dtype, bits)}));
  // Up to three values, a tree over neighbours is a chain.
  if (tree_loop == kNone || !is_ordered(instruction.operation, instruction.dtype) ||
      frame_.unroller.most_values(tree_loop) <= 3) {
    return;
  }
  const auto levels = std::bit_width(static_cast<uint64_t>(frame_.unroller.most_values(tree_loop)));
  while (state.stacks.size() < stacks_each * state.running.size()) {
    state.stacks.push_back(code_.variable(fmt::format("array<u32, {}>()", levels)));
  }
  state.count = code_.variable("0u");
}

void Folds::open_loop(ValueId id) {
  const Instruction& loop = frame_.instruction(id);
  for (ValueId later = id; later < frame_.stage.instructions.size(); ++later) {
    const Instruction& inner = frame_.instruction(later);
    if (inner.opcode != Opcode::prefix || inner.variable != loop.variable) continue;
    start(later, identity_of(inner.operation, inner.dtype), loop.variable, 2);
  }
  code_.open(fmt::format("for (var step{0} = 0u; step{0} < {1}; step{0} += {2}u)", loop.variable,
                         step_count(frame_, loop), std::max<int64_t>(loop.count, 1)));
}

void Folds::start_step(ValueId id, int64_t copy) {
  const Instruction& loop = frame_.instruction(id);
  const Name counter = code_.snapshot(fmt::format("step{} + {}u", loop.variable, copy));
  frame_.indices.bind(loop.variable, counter);
  if (copy > 0)
    code_.line("if ({} >= {}) {{ break; }}", counter,
               word(frame_.unroller.most_values(loop.variable)));
  if (loop.axis == kNone) return;
  code_.line("if (!{}) {{ break; }}", frame_.indices.below(loop.coordinates[0], loop.axis));
}

void Folds::carry(ValueId id) {
  states_[id].running = variables_from(frame_.operand_tile(id, 0, id));
}

void Folds::current(ValueId id) {
  const ValueId carry = frame_.instruction(id).operands[0];
  const Tile values = values_of(states_.at(carry).running);
  frame_.define(id, [&] { return values[frame_.unroller.position(carry)]; });
}

void Folds::update(ValueId id) {
  const ValueId carry = frame_.instruction(id).operands[0];
  assign(states_.at(carry).running, frame_.operand_tile(id, 1, carry));
}

void Folds::leave(ValueId id) {
  code_.line(
      "if (!{}) {{ break; }}",
      frame_.indices.holds_widely(frame_.expression(id).guard, frame_.instruction(id).coordinates));
}

void Folds::reduce(ValueId id) {
  const Instruction& reduce = frame_.instruction(id);
  const Variable& over = frame_.stage.variables[reduce.variable];
  std::vector<Tile> parts;
  if (over.kind == VariableKind::lane) {
    parts.assign(2, frame_.operand_tile(id, 0, id));
    const std::string partner = fmt::format("lane ^ {}u", 1 << over.bit);
    for (Element& element : parts[1]) element = frame_.shuffle(reduce.dtype, element, partner);
  }
  while (std::ssize(parts) < over.extent) {
    parts.push_back(frame_.gather(
        id, [&] { return frame_.operand_where(id, 0, reduce.variable, std::ssize(parts)); }));
  }
  const bool is_chain = reduce.order == FoldOrder::chain;
  for (size_t step = 1; step < parts.size(); step = is_chain ? step + 1 : 2 * step) {
    for (size_t i = 0; i + step < parts.size(); i += is_chain ? parts.size() : 2 * step) {
      parts[i] = fold(id, parts[i], parts[i + step]);
    }
  }
  frame_.tiles[id] = std::move(parts[0]);
}

void Folds::accumulator(ValueId id) {
  const Instruction& accumulator = frame_.instruction(id);
  const bool is_tree = accumulator.order == FoldOrder::tree;
  start(id, start_of(accumulator), is_tree ? loop_of_tree(frame_.stage, id) : kNone, 1);
}

Tile Folds::level_of(const State& state, size_t first, size_t count, const Name& level) {
  Tile places;
  for (const Name& stack : std::span(state.stacks).subspan(first, count)) {
    places.push_back({fmt::format("{}[{}]", stack, level)});
  }
  return places;
}

/// Returns the entry of the largest subtree that ends with this one.
Tile Folds::push(State& state, Tile entry) {
  const size_t totals = state.running.size();
  entry = variables_from(std::move(entry));
  const Name level = code_.variable("0u");
  code_.open(fmt::format("for (; (({0} >> {1}) & 1u) != 0u; {1}++)", state.count, level));
  Tile merged = fold(state.fold, values_of(level_of(state, 0, totals, level)),
                     values_of({entry.begin(), entry.begin() + std::ssize(state.running)}));
  for (Element& before : level_of(state, totals, entry.size() - totals, level))
    merged.push_back(std::move(before));
  assign(entry, merged);
  code_.close();
  assign(level_of(state, 0, entry.size(), level), entry);
  code_.line("{}++;", state.count);
  return entry;
}

Tile Folds::add_products(ValueId id, Tile totals) {
  const Instruction& instruction = frame_.instruction(id);
  std::vector<std::array<Tile, 2>> steps;
  frame_.unroller.unroll(instruction.variables, [&] {
    steps.push_back({frame_.operand_tile(id, 1, instruction.operands[0]),
                     frame_.operand_tile(id, 2, instruction.operands[0])});
  });
  const DType dtype = frame_.instruction(instruction.operands[1]).dtype;
  const bool replays = is_tensor_product(frame_.kernel.nest, instruction);
  if (is_float(dtype) && !replays) {
    return frame_.floats.add_products(frame_.expression(id).native, totals, steps);
  }
  for (size_t i = 0; i < totals.size(); ++i) {
    std::array<Tile, 2> factors;
    for (const auto& [left, right] : steps) {
      if (!replays) {
        const Element product =
            primitive(code_, Operation::multiply, dtype, dtype, std::array{left[i], right[i]});
        totals[i] = primitive(code_, Operation::add, dtype, dtype, std::array{totals[i], product});
        continue;
      }
      factors[0].push_back(left[i]);
      factors[1].push_back(right[i]);
      if (std::ssize(factors[0]) < tensor_step(dtype)) continue;
      totals[i] = {replay_step(code_, dtype, totals[i].name, factors[0], factors[1])};
      factors = {};
    }
  }
  return totals;
}

void Folds::accumulate(ValueId id) {
  const Instruction& instruction = frame_.instruction(id);
  const ValueId accumulator = instruction.operands[0];
  const auto operand = [&](size_t which) { return frame_.operand_tile(id, which, accumulator); };
  State& state = states_.at(accumulator);
  state.fold = id;
  if (!state.stacks.empty()) {
    push(state, operand(1));
    return;
  }
  Tile totals = values_of(state.running);
  if (instruction.opcode == Opcode::decay) {
    frame_.unroller.unroll(instruction.variables, [&] {
      totals = frame_.floats.apply(Operation::fma, frame_.expression(id).native,
                                   {totals, operand(2), operand(1)});
    });
  } else if (instruction.operands[2] != kNone) {
    totals = add_products(id, std::move(totals));
  } else {
    frame_.unroller.unroll(instruction.variables, [&] { totals = fold(id, totals, operand(1)); });
  }
  assign(state.running, totals);
}

void Folds::total(ValueId id) {
  const State& state = states_.at(frame_.instruction(id).operands[0]);
  if (!state.stacks.empty()) {
    code_.open(fmt::format("for (; {0} != 0u; {0} &= {0} - 1u)", state.count));
    const Name level = code_.snapshot(fmt::format("firstTrailingBit({})", state.count));
    assign(state.running,
           fold(state.fold, values_of(level_of(state, 0, state.stacks.size(), level)),
                values_of(state.running)));
    code_.close();
  }
  frame_.tiles[id] = values_of(state.running);
}

void Folds::prefix(ValueId id) {
  State& state = states_.at(id);
  state.previous = values_of(state.running);
  Tile entry = frame_.operand_tile(id, 0, id);
  entry.insert(entry.end(), state.previous.begin(), state.previous.end());
  if (!state.stacks.empty()) entry = values_of(push(state, std::move(entry)));
  const auto middle = entry.begin() + std::ssize(state.running);
  frame_.tiles[id] = fold(id, {middle, entry.end()}, {entry.begin(), middle});
  assign(state.running, frame_.tiles[id]);
}

}  // namespace samebits::wgsl
