#include "emit/cpu/values.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "emit/cpu/accesses.h"
#include "emit/cpu/runs.h"
#include "emit/observed.h"

namespace samebits::cpu {
namespace {

bool is_computed_on_demand(Opcode opcode) {
  switch (opcode) {
    case Opcode::constant:
    case Opcode::scalar:
    case Opcode::position:
    case Opcode::test:
    case Opcode::load:
    case Opcode::map:
    case Opcode::identity:
    case Opcode::pad:
    case Opcode::reduce:
    case Opcode::finish:
    case Opcode::pick:
    case Opcode::choose:
    case Opcode::combine:
    case Opcode::read: return true;
    default: return false;
  }
}

/// The digits with every combination of values for some variables.
std::vector<Digits> varied(const Stage& stage, const Digits& digits,
                           std::span<const VariableId> variables) {
  std::vector<Digits> places = {digits};
  for (const VariableId variable : variables) {
    for (const Digits& place : std::exchange(places, {})) {
      for (int64_t digit = 0; digit < stage.variables[variable].extent; ++digit) {
        places.emplace_back(place)[variable] = digit;
      }
    }
  }
  return places;
}

void include_in_maximum(Code& code, Vector& most, const Vector& word) {
  most = most.exists() ? map(code, Operation::maximum, word.dtype, most, word) : word;
}

}  // namespace

Elements::Elements(const Stage& stage, const VariableSet& variables)
    : variable_count_(stage.variables.size()) {
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    const Variable& variable = stage.variables[id];
    if (variable.kind != VariableKind::unrolled || !variables[id]) continue;
    places_.push_back({id, variable.extent});
    count_ *= static_cast<size_t>(variable.extent);
  }
}

size_t Elements::number_of(const Digits& digits) const {
  int64_t number = 0;
  int64_t weight = 1;
  for (const auto& [variable, extent] : places_) {
    number += weight * digits[variable];
    weight *= extent;
  }
  return static_cast<size_t>(number);
}

Digits Elements::digits_of(size_t number) const {
  Digits digits(variable_count_);
  auto rest = static_cast<int64_t>(number);
  for (const auto& [variable, extent] : places_) {
    digits[variable] = rest % extent;
    rest /= extent;
  }
  return digits;
}

std::vector<Digits> Elements::all() const {
  std::vector<Digits> result;
  result.reserve(count_);
  for (size_t number = 0; number < count_; ++number) result.push_back(digits_of(number));
  return result;
}

Vector neutral(Code& code, Operation operation, DType dtype) {
  return splat(code, dtype, operation == Operation::add ? 0 : identity_of(operation, dtype));
}

Values::Values(Function& function)
    : function_(function),
      instructions_(function.stage.instructions),
      variation_(samebits::variation(function.stage)),
      canonical_(needs_canonical_nan(function.kernel, function.stage)),
      batch_(static_cast<size_t>(function.code.lanes()) / 4) {
  const Stage& stage = function.stage;
  for (VariableId id = 0; id < stage.variables.size(); ++id) {
    lanes_[id] = stage.variables[id].kind == VariableKind::lane;
  }
  tiles_.reserve(instructions_.size());
  for (ValueId value = 0; value < instructions_.size(); ++value) {
    Tile& tile = tiles_.emplace_back(Tile{.elements = Elements(stage, variation_[value])});
    tile.computed.resize(tile.elements.count());
    tile.pairs = as_pair_maximum(function.kernel.nest, stage, value);
    for (const ValueId source : instructions_[value].operands) {
      if (source == kNone) continue;
      tile.depth = std::max(tile.depth, tiles_[source].depth + 1);
      tiles_[source].last_user = value;
    }
  }
}

Vector& Values::slot(ValueId value, const Digits& digits) {
  return tiles_[value].computed[tiles_[value].elements.number_of(digits)];
}

Vector& Values::operand(const Instruction& instruction, size_t which, const Digits& digits) {
  return slot(instruction.operands[which], digits);
}

void Values::set(ValueId value, const Digits& digits, const Vector& element) {
  Vector& kept = slot(value, digits);
  kept = canonical_[value] ? canonicalize_nan(function_.code, element) : element;
  kept.is_uniform = is_uniform(value);
  // What is computed from two equal parts is then computed once.
  if (kept.part_count() == 2 && kept.is_uniform) kept.parts[1] = kept.parts[0];
}

void Values::set_all(ValueId value, std::span<const Vector> tile) {
  for (size_t number = 0; number < tile.size(); ++number) {
    set(value, elements(value).digits_of(number), tile[number]);
  }
}

void Values::forget(ValueId first, ValueId end) {
  for (ValueId value = first; value < end; ++value) {
    std::ranges::fill(tiles_[value].computed, Vector{});
  }
}

void Values::settle(ValueId first, ValueId position) {
  for (ValueId value = first; value < position; ++value) {
    const Tile& tile = tiles_[value];
    if (tile.last_user < position || !is_computed_on_demand(instructions_[value].opcode)) continue;
    std::vector<Digits> places;
    for (size_t number = 0; number < tile.computed.size(); ++number) {
      if (!tile.computed[number].exists()) places.push_back(tile.elements.digits_of(number));
    }
    get(value, places);
  }
}

std::vector<Vector> Values::get(ValueId value, std::span<const Digits> places) {
  std::vector<Vector> result;
  std::vector<Demand> demands;
  for (size_t first = 0; first < places.size(); ++first) {
    if (!slot(value, places[first]).exists()) {
      Demand& wanted = demands.emplace_back(Demand{.value = value});
      for (const Digits& place : places.subspan(first, std::min(batch_, places.size() - first))) {
        if (!slot(value, place).exists()) wanted.places.push_back(place);
      }
    }
    while (!demands.empty()) {
      Demand& demand = demands.back();
      if (is_pair_maximum(demand.value)) {
        for (const Digits& place : demand.places)
          set(demand.value, place, greatest_pair(demand.value, place));
        demands.pop_back();
      } else if (std::optional<Demand> earlier = missing(demand)) {
        demands.push_back(std::move(*earlier));
      } else if (!folds_registers(instructions_[demand.value])) {
        for (const Digits& place : demand.places) compute(demand.value, place);
        demands.pop_back();
      } else if (advance_fold(demand)) {
        demands.pop_back();
      }
    }
    result.push_back(slot(value, places[first]));
  }
  return result;
}

bool Values::is_register(VariableId variable) const {
  return function_.stage.variables[variable].kind == VariableKind::unrolled;
}

bool Values::folds_registers(const Instruction& instruction) const {
  return instruction.opcode == Opcode::reduce && is_register(instruction.variable);
}

int64_t Values::last_step(const Demand& demand) const {
  const Instruction& instruction = instructions_[demand.value];
  if (!folds_registers(instruction)) return 0;
  const auto steps = static_cast<int64_t>(batch_ / demand.places.size());
  return std::min(demand.step + steps, function_.stage.variables[instruction.variable].extent) - 1;
}

/// The next batch of operands to compute: of the deepest operand first, which needs most registers.
std::optional<Values::Demand> Values::missing(const Demand& demand) {
  const Instruction& instruction = instructions_[demand.value];
  const Opcode opcode = instruction.opcode;
  expect(is_computed_on_demand(opcode), "a value with effects is set before it is used");
  const bool on_register = instruction.variable != kNone && is_register(instruction.variable);
  std::optional<Demand> best;
  Digits digits;
  for (size_t which = 0; which < instruction.operands.size(); ++which) {
    const ValueId source = instruction.operands[which];
    if (source == kNone || (best && tiles_[source].depth <= tiles_[best->value].depth)) continue;
    const Elements& shape = tiles_[source].elements;
    Demand wanted{.value = source};
    for (int64_t step = demand.step; step <= last_step(demand); ++step) {
      for (const Digits& place : demand.places) {
        digits = place;
        if (on_register && opcode == Opcode::choose) {
          if (std::cmp_not_equal(digits[instruction.variable], which)) continue;
        } else if (on_register) {
          digits[instruction.variable] = opcode == Opcode::pick ? instruction.count : step;
        }
        const size_t number = shape.number_of(digits);
        const auto is_same = [&](const Digits& other) { return shape.number_of(other) == number; };
        if (!tiles_[source].computed[number].exists() &&
            std::ranges::none_of(wanted.places, is_same)) {
          wanted.places.push_back(digits);
        }
      }
    }
    if (!wanted.places.empty()) best = std::move(wanted);
  }
  return best;
}

bool Values::advance_fold(Demand& demand) {
  const Instruction& instruction = instructions_[demand.value];
  const auto merge = [&](std::vector<Vector>& subtotals) {
    const Vector right = subtotals.back();
    subtotals.pop_back();
    Vector& left = subtotals.back();
    left = map(function_.code, instruction.operation, instruction.dtype, left, right);
  };
  demand.subtotals.resize(demand.places.size());
  for (const int64_t last = last_step(demand); demand.step <= last; ++demand.step) {
    for (size_t place = 0; place < demand.places.size(); ++place) {
      Digits& digits = demand.places[place];
      digits[instruction.variable] = demand.step;
      demand.subtotals[place].push_back(operand(instruction, 0, digits));
      int64_t carries = instruction.order == FoldOrder::tree ? demand.step : demand.step != 0;
      for (; carries % 2 == 1; carries /= 2) merge(demand.subtotals[place]);
    }
  }
  if (demand.step < function_.stage.variables[instruction.variable].extent) return false;
  for (size_t place = 0; place < demand.places.size(); ++place) {
    std::vector<Vector>& subtotals = demand.subtotals[place];
    while (subtotals.size() > 1) merge(subtotals);
    set(demand.value, demand.places[place], subtotals[0]);
  }
  return true;
}

Vector Values::word_of(const PairMaximum& pairs, ValueId words, const Digits& digits) {
  const Vector word = get(words, digits);
  return pairs.pad == kNone ? word : pad(instructions_[pairs.pad], digits, word);
}

Vector Values::greatest_high(ValueId value, const Digits& digits) {
  const PairMaximum& pairs = tiles_[value].pairs;
  Vector high;
  for (const Digits& place : varied(function_.stage, digits, pairs.folded)) {
    include_in_maximum(function_.code, high, word_of(pairs, pairs.high, place));
  }
  return high;
}

Vector Values::greatest_pair(ValueId value, const Digits& digits) {
  using enum Operation;
  Code& code = function_.code;
  const PairMaximum& pairs = tiles_[value].pairs;
  const Vector high = local_copy(code, greatest_high(value, digits));
  Vector low;
  for (const Digits& place : varied(function_.stage, digits, pairs.folded)) {
    const Vector word = word_of(pairs, pairs.low, place);
    const Vector counts = map(code, equal, DType::bool_, high, word_of(pairs, pairs.high, place));
    include_in_maximum(code, low,
                       map(code, select, word.dtype, counts, word, splat(code, word.dtype, 0)));
  }
  constexpr DType kPair = DType::uint64;
  const Vector above =
      map(code, shift_left, kPair, map(code, cast, kPair, high), splat(code, kPair, 32));
  return map(code, bit_or, kPair, above, map(code, cast, kPair, low));
}

void Values::compute(ValueId value, const Digits& digits) {
  if (slot(value, digits).exists()) return;
  const Instruction& instruction = instructions_[value];
  if (instruction.opcode == Opcode::load || instruction.opcode == Opcode::read) {
    const std::vector<Digits> run = transposed_run(function_, instruction, digits);
    if (!run.empty()) {
      const std::vector<Vector> columns = fetch_run(function_, instruction, run);
      for (size_t column = 0; column < run.size(); ++column) {
        if (!slot(value, run[column]).exists()) set(value, run[column], columns[column]);
      }
      return;
    }
  }
  set(value, digits, evaluate(value, digits));
}

Site Values::site(ValueId value, const Digits& digits) {
  const Instruction& instruction = instructions_[value];
  Site result(function_, instruction, digits);
  if (instruction.operands[0] != kNone) {
    result.set_operand(operand(instruction, 0, digits));
  }
  return result;
}

Vector Values::evaluate(ValueId value, const Digits& digits) {
  Code& code = function_.code;
  const Instruction& instruction = instructions_[value];
  const std::vector<Expression>& expressions = function_.kernel.nest.expressions;
  const DType dtype = instruction.dtype;
  const auto given = [&](size_t which) {
    return instruction.operands[which] == kNone ? Vector{} : operand(instruction, which, digits);
  };
  switch (instruction.opcode) {
    case Opcode::position:
      return to_vector(code, dtype,
                       site(value, digits).of(expressions[instruction.expression].formula));
    case Opcode::test:
      return to_vector(code, site(value, digits).where(expressions[instruction.expression].guard));
    case Opcode::load:
    case Opcode::read: return fetch(function_, instruction, digits, given(0));
    case Opcode::map:
    case Opcode::combine:
      return map(code, instruction.operation, dtype, given(0), given(1), given(2));
    case Opcode::pad: return pad(instruction, digits, given(0));
    case Opcode::finish:
      if (!finish_adds_zero(function_.kernel.nest, instruction)) return given(0);
      return map(code, Operation::add, dtype, given(0), splat(code, dtype, 0));
    case Opcode::reduce:
    case Opcode::pick: {
      if (!is_register(instruction.variable)) return across_lanes(instruction, digits);
      Digits picked = digits;
      picked[instruction.variable] = instruction.count;
      return operand(instruction, 0, picked);
    }
    case Opcode::choose: return choose(instruction, digits);
    default: return leaf(instruction);
  }
}

Vector Values::leaf(const Instruction& instruction) {
  Code& code = function_.code;
  const DType dtype = instruction.dtype;
  if (instruction.opcode == Opcode::identity) {
    return splat(code, dtype, identity_of(instruction.operation, dtype));
  }
  const Expression& expression = function_.kernel.nest.expressions[instruction.expression];
  if (instruction.opcode == Opcode::scalar) {
    const size_t word = function_.layout.scalars + expression.slot;
    return broadcast(code, dtype, fixed_word(code, function_.launch, word));
  }
  if (expression.value.is_constant()) {
    return splat(code, dtype, static_cast<Bits>(expression.value.value));
  }
  const Vector whole =
      broadcast(code, DType::int64, materialize(code, sum_of(function_, expression.value)));
  return map(code, Operation::cast, dtype, whole);
}

Vector Values::across_lanes(const Instruction& instruction, const Digits& digits) {
  const Vector source = operand(instruction, 0, digits);
  const int64_t bit = int64_t{1} << function_.stage.variables[instruction.variable].bit;
  const bool picks = instruction.opcode == Opcode::pick;
  PerLane sources{};
  for (int64_t lane = 0; lane < function_.code.lanes(); ++lane) {
    sources[lane] = picks ? (lane & ~bit) | (instruction.count * bit) : lane ^ bit;
  }
  const Vector moved = permute(function_.code, source, sources);
  if (picks) return moved;
  return map(function_.code, instruction.operation, instruction.dtype, source, moved);
}

Vector Values::choose(const Instruction& instruction, const Digits& digits) {
  if (is_register(instruction.variable)) {
    return operand(instruction, static_cast<size_t>(digits[instruction.variable]), digits);
  }
  Offset above_zero =
      Site(function_, instruction, digits).of(Affine{.terms = {{instruction.variable, 1}}});
  above_zero.base.constant = -1;
  Predicate second;
  require(function_, second, above_zero);
  return map(function_.code, Operation::select, instruction.dtype,
             to_vector(function_.code, second), operand(instruction, 1, digits),
             operand(instruction, 0, digits));
}

Vector Values::pad(const Instruction& instruction, const Digits& digits, const Vector& source) {
  Code& code = function_.code;
  if ((function_.inside & axis_bit(instruction.axis)) != 0) return source;
  Predicate within;
  require(function_, within,
          Site(function_, instruction, digits).room(instruction.axis, instruction.coordinates[0]));
  if (within.is_always()) return source;
  const Vector filler = neutral(code, instruction.operation, source.dtype);
  if (within.never) return filler;
  return map(code, Operation::select, source.dtype, to_vector(code, within), source, filler);
}

}  // namespace samebits::cpu
