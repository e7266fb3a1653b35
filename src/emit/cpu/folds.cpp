#include "emit/cpu/folds.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "emit/cpu/control.h"
#include "emit/prelude.h"

namespace samebits::cpu {
namespace {

/// From so many iterations on, most leave a running maximum as it is.
constexpr int64_t kLongSearch = 32;

constexpr size_t kSpilledAtOnce = 8;

}  // namespace

Folds::Folds(Function& function, Values& values)
    : function_(function),
      code_(function.code),
      stage_(function.stage),
      instructions_(function.stage.instructions),
      values_(values) {
  std::vector<VariableId> loops = {kNone};
  for (ValueId id = 0; id < instructions_.size(); ++id) {
    const Instruction& instruction = instructions_[id];
    if (instruction.opcode == Opcode::loop) loops.push_back(instruction.variable);
    if (instruction.opcode == Opcode::end) loops.pop_back();
    if (accumulates(instruction.opcode)) folds_[instruction.operands[0]].loop = loops.back();
    if (instruction.opcode != Opcode::prefix) continue;
    expect(loops.back() != kNone, "a CPU has no prefix over the grid");
    folds_[id].loop = loops.back();
  }
}

void Folds::enter(VariableId loop) {
  for (const auto& [id, fold] : folds_) {
    if (fold.loop == loop && instructions_[id].opcode == Opcode::prefix) start_prefix(id);
  }
}

void Folds::emit(ValueId id) {
  const Instruction& instruction = instructions_[id];
  switch (instruction.opcode) {
    case Opcode::accumulator: start_accumulator(id); break;
    case Opcode::accumulate: emit_accumulate(instruction); break;
    case Opcode::decay: emit_decay(instruction); break;
    case Opcode::total: emit_total(id); break;
    case Opcode::prefix: emit_prefix(id); break;
    case Opcode::previous: values_.set_all(id, folds_[instruction.operands[0]].previous); break;
    case Opcode::carry: emit_carry(id); break;
    case Opcode::current: emit_current(id); break;
    case Opcode::update: emit_update(instruction); break;
    default: break;
  }
}

void Folds::start_running(ValueId id, const Vector& initial) {
  std::vector<Vector>& running = folds_[id].running;
  running.resize(values_.elements(id).count());
  for (Vector& element : running) element = variable_from(code_, initial);
}

void Folds::start_subtrees(ValueId id, bool with_prefixes) {
  const Instruction& instruction = instructions_[id];
  Fold& fold = folds_[id];
  fold.subtrees.emplace(code_, instruction.operation, instruction.dtype,
                        values_.elements(id).count(), stage_.variables[fold.loop].extent,
                        with_prefixes);
}

void Folds::start_accumulator(ValueId id) {
  const Instruction& instruction = instructions_[id];
  if (instruction.order == FoldOrder::tree &&
      is_ordered(instruction.operation, instruction.dtype)) {
    start_subtrees(id, false);
  } else {
    start_running(id, neutral(code_, instruction.operation, instruction.dtype));
  }
}

void Folds::emit_accumulate(const Instruction& instruction) {
  const auto [accumulator, first, second] = instruction.operands;
  Fold& fold = folds_[accumulator];
  std::vector<Digits> places = values_.elements(accumulator).all();
  // There are twice as many vector registers as lanes, so such a tile would crowd them.
  if (fold.subtrees && second == kNone && std::ssize(places) > code_.lanes()) {
    fold.subtrees->push_in_place(function_.counters[fold.loop],
                                 [&](size_t i) { return values_.get(first, places[i]); });
    return;
  }
  if (fold.subtrees) {
    std::vector<Vector> tile = values_.get(first, places);
    for (size_t i = 0; second != kNone && i < tile.size(); ++i) {
      const DType dtype = tile[i].dtype;
      tile[i] = map(code_, Operation::fma, dtype, tile[i], values_.get(second, places[i]),
                    splat(code_, dtype, 0));
    }
    fold.subtrees->push(function_.counters[fold.loop], tile);
    return;
  }
  if (values_.is_pair_maximum(first) && fold.loop != kNone &&
      stage_.variables[fold.loop].extent >= kLongSearch && instruction.variables.empty() &&
      second == kNone) {
    for (const Digits& place : places) accumulate_pairs(instruction, place);
    return;
  }
  if (second != kNone) order_for_products(places, first, second, accumulator);
  if (is_tensor_product(function_.kernel.nest, instruction)) {
    replay(instruction, places);
    return;
  }
  if (second != kNone && std::ssize(places) > 2 * int64_t{code_.lanes()}) {
    for (size_t start = 0; start < places.size(); start += kSpilledAtOnce) {
      const std::span rest = std::span(places).subspan(start);
      accumulate_spilled(instruction, rest.first(std::min(kSpilledAtOnce, rest.size())));
    }
    return;
  }
  for (bool more = true; more; more = next_step(places, instruction.variables)) {
    accumulate_step(instruction, places);
  }
}

/// Accumulators that outnumber the registers come into them a few at a time, for all the steps.
void Folds::accumulate_spilled(const Instruction& instruction, std::span<const Digits> some) {
  const auto [accumulator, first, second] = instruction.operands;
  std::vector places(some.begin(), some.end());
  std::vector<Vector> totals;
  totals.reserve(places.size());
  for (const Digits& place : places)
    totals.push_back(variable_from(code_, running_at(accumulator, place)));
  for (bool more = true; more; more = next_step(places, instruction.variables)) {
    for (size_t i = 0; i < places.size(); ++i) {
      const Vector factor = values_.get(first, places[i]);
      add_product(code_, totals[i], factor, values_.get(second, places[i]));
    }
  }
  for (size_t i = 0; i < places.size(); ++i)
    assign(code_, running_at(accumulator, places[i]), totals[i]);
}

/// Skips the lower words of a tile whose upper words are all below the maximum so far.
void Folds::accumulate_pairs(const Instruction& instruction, const Digits& place) {
  using enum Operation;
  const ValueId pairs = instruction.operands[1];
  const Vector& best = running_at(instruction.operands[0], place);
  const Vector high = values_.greatest_high(pairs, place);
  const Vector shifted = map(code_, shift_right, best.dtype, best, splat(code_, best.dtype, 32));
  const Vector reaches =
      map(code_, less_equal, DType::bool_, map(code_, cast, high.dtype, shifted), high);
  const auto include = [&] {
    assign(code_, best, map(code_, maximum, best.dtype, best, values_.get(pairs, place)));
  };
  branch(
      code_, [&](const Operand& cold) { jump_if_any(code_, reaches, cold); }, [] {},
      [&] {
        values_.apart([&] { function_.confine(folds_[instruction.operands[0]].loop, include); });
      });
}

void Folds::replay(const Instruction& instruction, std::vector<Digits> places) {
  const auto [accumulator, first, second] = instruction.operands;
  const DType dtype = instructions_[first].dtype;
  const auto emit_step = [&](const RoutineStep& step, std::span<const Vector> given) {
    if (step.is_constant) return splat(code_, step.dtype, step.bits);
    std::array<Vector, 3> all;
    std::ranges::copy(given, all.begin());
    return map(code_, step.operation, step.dtype, all[0], all[1], all[2]);
  };
  for (bool more = true; more;) {
    std::vector<std::vector<Digits>> steps(places.size());
    for (int k = 0; k < tensor_step(dtype); ++k) {
      for (size_t i = 0; i < places.size(); ++i) steps[i].push_back(places[i]);
      more = next_step(places, instruction.variables);
    }
    for (const std::vector<Digits>& step : steps) {
      const Vector& total = running_at(accumulator, step[0]);
      std::vector arguments{total};
      for (const ValueId factor : {first, second}) {
        std::ranges::copy(values_.get(factor, step), std::back_inserter(arguments));
      }
      assign(code_, total, expand(replay_routine(dtype), std::move(arguments), emit_step));
    }
  }
}

const Vector& Folds::running_at(ValueId accumulator, const Digits& place) {
  return folds_[accumulator].running[values_.elements(accumulator).number_of(place)];
}

void Folds::emit_decay(const Instruction& decay) {
  const auto [accumulator, term, factor] = decay.operands;
  for (const Digits& place : values_.elements(accumulator).all()) {
    const Vector& total = running_at(accumulator, place);
    const Vector scale = values_.get(factor, place);
    assign(code_, total,
           map(code_, Operation::fma, total.dtype, total, scale, values_.get(term, place)));
  }
}

/// Makes the factor with more elements vary slowest, so that one of those is live at a time.
void Folds::order_for_products(std::vector<Digits>& places, ValueId first, ValueId second,
                               ValueId accumulator) {
  Elements slow(stage_, values_.variation(first) & values_.variation(accumulator));
  const Elements other(stage_, values_.variation(second) & values_.variation(accumulator));
  if (other.count() > slow.count()) slow = other;
  std::ranges::stable_sort(places, {}, [&](const Digits& place) { return slow.number_of(place); });
}

/// Counts on in the folded variables, the last fastest. False when they are through.
bool Folds::next_step(std::vector<Digits>& places, const std::vector<VariableId>& folded) {
  for (size_t i = folded.size(); i-- > 0;) {
    const int64_t next = (places[0][folded[i]] + 1) % stage_.variables[folded[i]].extent;
    for (Digits& place : places) place[folded[i]] = next;
    if (next != 0) return true;
  }
  return false;
}

void Folds::accumulate_step(const Instruction& instruction, std::span<const Digits> places) {
  const auto [accumulator, first, second] = instruction.operands;
  const Operation operation = instructions_[accumulator].operation;
  for (size_t i = 0; i < places.size(); ++i) {
    const Vector& target = running_at(accumulator, places[i]);
    if (second != kNone) {
      const Vector factor = values_.get(first, places[i]);
      add_product(code_, target, factor, values_.get(second, places[i]));
      continue;
    }
    const size_t batch = i % values_.batch() == 0 ? values_.batch() : 1;
    const Vector term =
        values_.get(first, places.subspan(i, std::min(batch, places.size() - i)))[0];
    assign(code_, target, map(code_, operation, target.dtype, target, term));
  }
}

void Folds::emit_total(ValueId id) {
  const Instruction& accumulator = instructions_[instructions_[id].operands[0]];
  Fold& fold = folds_[instructions_[id].operands[0]];
  if (fold.subtrees) {
    const Vector empty = neutral(code_, accumulator.operation, accumulator.dtype);
    values_.set_all(id, fold.subtrees->total(function_.counts[fold.loop], empty));
    return;
  }
  for (const Vector& element : fold.running) freeze(code_, element);
  values_.set_all(id, fold.running);
}

void Folds::emit_carry(ValueId id) {
  std::vector<Vector>& running = folds_[id].running;
  running = values_.get(instructions_[id].operands[0], values_.elements(id).all());
  for (Vector& element : running) element = variable_from(code_, element);
}

void Folds::emit_current(ValueId id) {
  std::vector<Vector> copies;
  for (const Vector& element : folds_[instructions_[id].operands[0]].running) {
    copies.push_back(local_copy(code_, element));
  }
  values_.set_all(id, copies);
}

void Folds::emit_update(const Instruction& update) {
  const ValueId carry = update.operands[0];
  const std::vector<Vector> next = values_.get(update.operands[1], values_.elements(carry).all());
  for (size_t i = 0; i < next.size(); ++i) assign(code_, folds_[carry].running[i], next[i]);
}

void Folds::start_prefix(ValueId id) {
  const Instruction& prefix = instructions_[id];
  start_running(id, splat(code_, prefix.dtype, identity_of(prefix.operation, prefix.dtype)));
  if (is_ordered(prefix.operation, prefix.dtype)) start_subtrees(id, true);
}

void Folds::emit_prefix(ValueId id) {
  const Instruction& prefix = instructions_[id];
  Fold& fold = folds_[id];
  std::vector<Vector> tile = values_.get(prefix.operands[0], values_.elements(id).all());
  if (fold.subtrees) tile = fold.subtrees->prefix(function_.counters[fold.loop], tile);
  fold.previous.clear();
  for (size_t i = 0; i < tile.size(); ++i) {
    const Vector before = local_copy(code_, fold.running[i]);
    fold.previous.push_back(before);
    if (!fold.subtrees) tile[i] = map(code_, prefix.operation, prefix.dtype, before, tile[i]);
    assign(code_, fold.running[i], tile[i]);
  }
  values_.set_all(id, tile);
}

}  // namespace samebits::cpu
