#include "emit/ptx/folds.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "emit/ptx/caching.h"
#include "emit/ptx/extremes.h"
#include "emit/ptx/memory.h"
#include "emit/ptx/products.h"
#include "emit/ptx/tensor.h"

namespace samebits::ptx {
namespace {

Fold fold_of(const Instruction& instruction) { return {instruction.operation, instruction.dtype}; }

/// A carried bool is a predicate, and anything else starts at bit 0 of its register.
Width carried_width(DType dtype) {
  return dtype == DType::bool_ ? Width::predicate : width_of(dtype);
}

Operand to_carried(Code& code, DType dtype, const Element& element) {
  return dtype == DType::bool_ ? as_condition(code, element) : pack(code, dtype, {&element, 1});
}

/// Branches are the same in a whole warp, so it takes the most steps that any element asks for.
Operand step_count(Frame& frame, const Instruction& loop) {
  Operand count = frame.indices.count(loop);
  if (loop.operands[0] == kNone) return count;
  Code& code = frame.code;
  Operand most = "0";
  for (const Element& element : frame.elements(loop.operands[0])) {
    most = code.pure(Width::b64, "max.s64", {element.name, most});
  }
  const Operand extent = immediate(frame.indices.most_values(loop.variable), Width::b64);
  const Width width = frame.indices.width();
  most = frame.indices.resize(code.pure(Width::b64, "min.s64", {most, extent}), Width::b64, width);
  const DType dtype = width == Width::b64 ? DType::int64 : DType::int32;
  for (int lane = 1; lane < kLanes; lane *= 2) {
    const Element other = shuffle(code, dtype, "bfly", {most}, immediate(lane));
    most = code.pure(width, sized("max.s", width), {most, other.name});
  }
  return code.pure(width, sized("min.s", width), {most, count});
}

/// Whether a loop's masks are worth a second copy of its body: an innermost loop of a reduction or
/// a map runs without them, and leaves the iteration that meets the axis's end to the copy.
bool wants_tail(const Frame& frame, ValueId id) {
  constexpr int64_t kLeastIterations = 2;
  const Instruction& loop = frame.instruction(id);
  if (loop.axis == kNone || loop.operands[0] != kNone ||
      frame.indices.most_values(loop.variable) < kLeastIterations || has_producer(frame.stage)) {
    return false;
  }
  bool has_mask = false;
  while (frame.instruction(++id).opcode != Opcode::end) {
    const Instruction& inner = frame.instruction(id);
    const bool is_plain = (inner.opcode >= Opcode::constant && inner.opcode <= Opcode::reduce) ||
                          inner.opcode == Opcode::finish ||
                          (inner.opcode == Opcode::accumulate && inner.operands[2] == kNone);
    if (!is_plain) return false;
    has_mask |= (inner.mask & axis_bit(loop.axis)) != 0;
  }
  return has_mask;
}

/// A vector fills neighbouring registers, so arithmetic on two vectors reads one bank twice, which
/// takes two cycles. A copy that the assembler cannot remove lets it choose the banks of those that
/// are loaded before a loop and meet others in it.
void unpin_vectors(Frame& frame, ValueId loop, const std::vector<bool>& runs) {
  const auto is_vector = [&](ValueId id) {
    const Instruction& load = frame.instruction(id);
    return load.opcode == Opcode::load && load.dtype == DType::float32 && load.count > 1;
  };
  for (ValueId id = loop + 1; frame.instruction(id).opcode != Opcode::end; ++id) {
    const Instruction& map = frame.instruction(id);
    if (!runs[id] || map.opcode != Opcode::map || operand_count(map.operation) != 2) continue;
    const auto [kept, fresh] = std::minmax(map.operands[0], map.operands[1]);
    if (kept > loop || fresh < loop || !is_vector(kept) || !is_vector(fresh)) continue;
    const Operand zero = frame.code.hidden_zero();
    for (Element& element : frame.elements(kept))
      element.name = frame.code.pure(Width::b32, "xor.b32", {element.name, zero});
  }
}

}  // namespace

void Folds::open_loop(ValueId id, const std::vector<bool>& runs) {
  const Instruction& loop = frame_.instruction(id);
  for (ValueId later = id; later < frame_.stage.instructions.size(); ++later) {
    const Instruction& inner = frame_.instruction(later);
    if (inner.opcode == Opcode::prefix && inner.variable == loop.variable && runs[later]) {
      start_prefix(later);
    }
  }
  // A loop's loads prefetch once, for all its iterations.
  for (ValueId later = id + 1; loops_.empty() && frame_.instruction(later).opcode != Opcode::end;
       ++later)
    if (frame_.instruction(later).opcode == Opcode::load) prefetch_for_later_block(frame_, later);
  if (loops_.empty()) unpin_vectors(frame_, id, runs);
  place_reads_early(frame_, id, runs);
  Loop opened{.variable = loop.variable,
              .counter = code_.variable(frame_.indices.width(), "0"),
              .count = step_count(frame_, loop),
              .start = id,
              .has_tail = wants_tail(frame_, id)};
  if (const RowExtreme row = loops_.empty() ? extreme_of_row(frame_, id) : RowExtreme{};
      row.accumulator != kNone) {
    code_.assign(Width::b32, states_.at(row.accumulator).running[0], row.share);
    opened.count = immediate(0);
    opened.has_tail = false;
  }
  enter(opened, opened.has_tail ? frame_.indices.whole_count(loop) : opened.count);
  if (opened.has_tail) frame_.indices.assume_whole(&loop);
  loops_.push_back(opened);
  frame_.in_loop = true;
}

void Folds::enter(Loop& loop, const Operand& count) {
  const Width width = frame_.indices.width();
  loop.exit = code_.label();
  code_.branch(loop.exit, code_.compare("eq.b", width, loop.counter, count));
  loop.head = code_.open_loop();
  frame_.indices.bind(loop.variable, code_.copy(width, loop.counter));
}

void Folds::repeat(const Loop& loop, const Operand& count) {
  const Width width = frame_.indices.width();
  code_.emit(sized("add.s", width), {loop.counter, loop.counter, "1"});
  code_.repeat_while(loop.head, code_.compare("lt.s", width, loop.counter, count));
  code_.place(loop.exit);
}

ValueId Folds::start_tail() {
  Loop& loop = loops_.back();
  if (!std::exchange(loop.has_tail, false)) return kNone;
  frame_.indices.assume_whole(nullptr);
  repeat(loop, frame_.indices.whole_count(frame_.instruction(loop.start)));
  enter(loop, loop.count);
  return loop.start;
}

void Folds::leave(ValueId id) {
  const Operand goes_on =
      frame_.indices.holds_widely(frame_.expression(id).guard, frame_.instruction(id).coordinates);
  code_.branch(loops_.back().exit, code_.negation(goes_on));
}

void Folds::close_loop() {
  repeat(loops_.back(), loops_.back().count);
  loops_.pop_back();
  frame_.in_loop = in_loop();
}

void Folds::reduce(ValueId id) {
  const Fold fold = fold_of(frame_.instruction(id));
  const Variable& over = frame_.variable(frame_.instruction(id).variable);
  frame_.define(id, [&]() -> Element {
    if (over.kind == VariableKind::unrolled) return {reduce_registers(id, fold)};
    const Element own = frame_.operand(id, 0);
    const Element other = shuffle(code_, fold.dtype, "bfly", own, immediate(1 << over.bit));
    return {fold(code_, own.name, other.name)};
  });
}

Operand Folds::reduce_registers(ValueId id, Fold fold) {
  if (Operand extreme = extreme_of_halves(frame_, id); !extreme.empty()) return extreme;
  const Instruction& reduce = frame_.instruction(id);
  std::vector<Operand> values;
  values.reserve(frame_.variable(reduce.variable).extent);
  for (int64_t value = 0; value < frame_.variable(reduce.variable).extent; ++value) {
    values.push_back(frame_.operand_where(id, 0, reduce.variable, value).name);
  }
  if (reduce.order == FoldOrder::chain) {
    for (size_t i = 1; i < values.size(); ++i) values[0] = fold(code_, values[0], values[i]);
    return values[0];
  }
  for (size_t step = 1; step < values.size(); step *= 2) {
    for (size_t i = 0; i + step < values.size(); i += 2 * step) {
      values[i] = fold(code_, values[i], values[i + step]);
    }
  }
  return values[0];
}

/// Up to three values, a tree over neighbours is a chain.
bool Folds::needs_tree(Fold fold, VariableId loop) const {
  return is_ordered(fold.operation, fold.dtype) && frame_.indices.most_values(loop) > 3;
}

void Folds::accumulator(ValueId id) {
  State& state = states_[id];
  state.fold = fold_of(frame_.instruction(id));
  state.depth = loops_.size();
  state.search = Search::start(frame_, id);
  if (state.search) return;
  const size_t positions = frame_.elements(id).size();
  if (frame_.instruction(id).order == FoldOrder::tree) {
    const VariableId loop = loop_of_tree(frame_.stage, id);
    if (needs_tree(state.fold, loop)) {
      state.subtrees.emplace(code_, state.fold, frame_.indices.most_values(loop), positions,
                             positions);
      return;
    }
  }
  for (size_t i = 0; i < positions; ++i) {
    state.running.push_back(code_.variable(state.fold.width(), state.fold.start(code_)));
  }
}

void Folds::accumulate(ValueId id) {
  const Instruction& instruction = frame_.instruction(id);
  const ValueId accumulator = instruction.operands[0];
  State& state = states_.at(accumulator);
  if (state.search) {
    state.search->accumulate(frame_);
    return;
  }
  const Fold fold = state.fold;
  const bool has_product = instruction.operands[2] != kNone;
  if (state.subtrees) {
    expect(!has_product, "only a chain accumulates products");
    state.counter = loops_.back().counter;
    state.subtrees->push(frame_.indices.width(), frame_.indices.bound(loops_.back().variable),
                         operand_at_positions_of(id, 1, accumulator));
    return;
  }
  if (instruction.opcode == Opcode::multiply) {
    emit_multiply(frame_, queues_, id, state.running, state.depth == loops_.size());
    return;
  }
  if (is_tensor_product(frame_.kernel.nest, instruction)) {
    emit_replay(frame_, id, state.running);
    return;
  }
  std::vector<Operand> values = state.running;
  frame_.indices.unroll(instruction.variables, [&] {
    if (has_product && instruction.opcode == Opcode::accumulate) {
      add_products(frame_, id, values);
      return;
    }
    frame_.indices.unroll(frame_.registers(accumulator), [&] {
      Operand& value = values[frame_.position(accumulator)];
      const Operand& term = frame_.operand(id, 1).name;
      value = instruction.opcode == Opcode::decay
                  ? multiply_add(code_, fold.dtype, value, frame_.operand(id, 2).name, term)
                  : fold(code_, value, term);
    });
  });
  for (size_t i = 0; i < values.size(); ++i)
    code_.assign(fold.width(), state.running[i], values[i]);
}

void Folds::total(ValueId id) {
  State& state = states_.at(frame_.instruction(id).operands[0]);
  if (state.search) state.running = state.search->total(frame_);
  define(id, state.subtrees ? state.subtrees->total(frame_.indices.width(), state.counter)
                            : state.running);
}

void Folds::start_prefix(ValueId id) {
  State& state = states_[id];
  state.fold = fold_of(frame_.instruction(id));
  const size_t positions = frame_.elements(id).size();
  for (size_t i = 0; i < positions; ++i) {
    state.running.push_back(code_.variable(state.fold.width(), state.fold.identity(code_)));
  }
  const VariableId loop = frame_.instruction(id).variable;
  if (needs_tree(state.fold, loop)) {
    state.subtrees.emplace(code_, state.fold, frame_.indices.most_values(loop), positions,
                           2 * positions);
  }
}

void Folds::prefix(ValueId id) {
  const Instruction& instruction = frame_.instruction(id);
  if (frame_.variable(instruction.variable).kind == VariableKind::grid) {
    const Prefixes prefixes = tickets_.prefix(instruction, frame_.operand(id, 0).name);
    frame_.at(id) = {prefixes.inclusive};
    states_[id].previous = {prefixes.exclusive};
    return;
  }
  State& state = states_.at(id);
  const Width width = state.fold.width();
  for (const Operand& running : state.running) state.previous.push_back(code_.copy(width, running));
  // Each subtree is followed by the prefix that comes before it.
  std::vector<Operand> entry = operand_at_positions_of(id, 0, id);
  entry.insert(entry.end(), state.previous.begin(), state.previous.end());
  if (state.subtrees) {
    const Operand& index = frame_.indices.bound(instruction.variable);
    entry = state.subtrees->push(frame_.indices.width(), index, entry);
  }
  const size_t positions = state.running.size();
  for (size_t i = 0; i < positions; ++i) {
    code_.assign(width, state.running[i], state.fold(code_, entry[positions + i], entry[i]));
  }
  define(id, state.running);
}

void Folds::previous(ValueId id) {
  define(id, states_.at(frame_.instruction(id).operands[0]).previous);
}

void Folds::carry(ValueId id) {
  const DType dtype = frame_.instruction(id).dtype;
  frame_.indices.unroll(frame_.registers(id), [&] {
    const Operand initial = to_carried(code_, dtype, frame_.operand(id, 0));
    states_[id].running.push_back(code_.variable(carried_width(dtype), initial));
  });
}

void Folds::current(ValueId id) {
  const DType dtype = frame_.instruction(id).dtype;
  const ValueId carry = frame_.instruction(id).operands[0];
  const State& state = states_.at(carry);
  frame_.define(id, [&]() -> Element {
    return {.name = code_.copy(carried_width(dtype), state.running[frame_.position(carry)]),
            .is_condition = dtype == DType::bool_};
  });
}

void Folds::update(ValueId id) {
  const DType dtype = frame_.instruction(id).dtype;
  const ValueId carry = frame_.instruction(id).operands[0];
  frame_.indices.unroll(frame_.registers(carry), [&] {
    code_.assign(carried_width(dtype), states_.at(carry).running[frame_.position(carry)],
                 to_carried(code_, dtype, frame_.operand(id, 1)));
  });
}

std::vector<Operand> Folds::operand_at_positions_of(ValueId id, size_t which, ValueId shape) {
  std::vector<Operand> values;
  frame_.indices.unroll(frame_.registers(shape),
                        [&] { values.push_back(frame_.operand(id, which).name); });
  return values;
}

void Folds::define(ValueId id, const std::vector<Operand>& values) {
  const Width width = width_of(frame_.instruction(id).dtype);
  frame_.define(id, [&] { return Element{code_.copy(width, values[frame_.position(id)])}; });
}

}  // namespace samebits::ptx
