#include "emit/cpu/offsets.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "emit/cpu/quotients.h"

namespace samebits::cpu {
namespace {

/// Offsets outside the domain are arbitrary, so their arithmetic wraps as the machine's does.
int64_t plus_product(int64_t total, int64_t a, int64_t b) {
  return static_cast<int64_t>(static_cast<uint64_t>(total) +
                              (static_cast<uint64_t>(a) * static_cast<uint64_t>(b)));
}

bool is_small(int64_t number) {
  constexpr int64_t kSmall = int64_t{1} << 30;
  return number > -kSmall && number < kSmall;
}

Sum without_constant(Sum sum) {
  sum.constant = 0;
  return sum;
}

/// The part of an offset that is known now.
PerLane lane_constants(const Offset& offset) {
  PerLane values{};
  for (size_t lane = 0; lane < kMaxLanes; ++lane) {
    values[lane] = offset.base.constant;
    for (size_t bit = 0; bit < kMaxLaneBits; ++bit) {
      values[lane] = plus_product(values[lane], offset.steps[bit], (lane >> bit & 1) != 0 ? 1 : 0);
    }
  }
  return values;
}

void add_vector(Code& code, Vector& total, const Vector& term) {
  total = total.exists() ? map(code, Operation::add, total.dtype, total, term) : term;
}

Vector converted(Code& code, DType dtype, const Vector& source) {
  return source.dtype == dtype ? source : map(code, Operation::cast, dtype, source);
}

Vector to_vector(const Function& function, DType dtype, Size size) {
  return to_vector(function.code, dtype, {.base = sum_of(function, size)});
}

/// Compares one broadcast, which all the elements of a tile share, with constants.
Vector is_not_negative(Code& code, const Offset& offset) {
  PerLane needed = lane_constants(offset);
  for (int64_t& value : needed) value = plus_product(0, value, -1);
  if (offset.base.terms.empty()) {
    for (int64_t& value : needed) value = value <= 0 ? 1 : 0;
    return per_lane(code, DType::bool_, needed);
  }
  Register known = materialize(code, without_constant(offset.base));
  DType dtype = DType::int64;
  if (std::ranges::all_of(needed, is_small)) {
    dtype = DType::int32;
    known =
        scalar(code, Scalar::maximum, scalar(code, Scalar::minimum, known, INT32_MAX), INT32_MIN);
  }
  const Vector spread = broadcast(code, dtype, known);
  return map(code, Operation::less_equal, DType::bool_, per_lane(code, dtype, needed), spread);
}

void narrow(Code& code, Vector& lanes, const Vector& condition) {
  lanes =
      lanes.exists() ? map(code, Operation::bit_and, DType::bool_, lanes, condition) : condition;
}

}  // namespace

Function::Function(const Kernel& whole, const Stage& part, Code& target)
    : kernel(whole),
      stage(part),
      code(target),
      layout(whole.nest),
      counters(part.variables.size()),
      counts(part.variables.size()) {
  const std::array<Register, 2> pointers = arguments(code);
  launch = pointers[0];
  task = pointers[1];
}

void Sum::add(Register source, int64_t coefficient) {
  auto term = std::ranges::lower_bound(terms, source, {}, &std::pair<Register, int64_t>::first);
  if (term == terms.end() || term->first != source) term = terms.insert(term, {source, 0});
  term->second = plus_product(term->second, coefficient, 1);
  if (term->second == 0) terms.erase(term);
}

void Sum::add(const Sum& other, int64_t factor) {
  constant = plus_product(constant, other.constant, factor);
  for (const auto& [source, coefficient] : other.terms) {
    add(source, plus_product(0, coefficient, factor));
  }
}

Sum sum_of(const Function& function, Size size) {
  if (size.is_constant()) return {.constant = size.value};
  const size_t word = function.layout.arguments + size.parameter;
  return {.terms = {{fixed_word(function.code, function.launch, word), 1}}};
}

Register materialize(Code& code, const Sum& sum) {
  if (sum.terms.empty()) return scalar_constant(code, sum.constant);
  auto terms = sum.terms;
  std::ranges::sort(
      terms, {}, [&](const auto& term) { return std::pair(code.level(term.first), term.first); });
  Register total;
  for (const auto& [source, coefficient] : terms) {
    const Register term = scalar(code, Scalar::multiply, source, coefficient);
    total = total.exists() ? scalar(code, Scalar::add, total, term) : term;
  }
  return scalar(code, Scalar::add, total, sum.constant);
}

Operand address_of(Code& code, const Sum& bytes) {
  size_t deepest = 0;
  for (const auto& term : bytes.terms) deepest = std::max(deepest, code.level(term.first));
  Sum outer;
  Sum inner;
  for (const auto& term : bytes.terms) {
    (deepest > 0 && code.level(term.first) == deepest ? inner : outer).terms.push_back(term);
  }
  Operand address(OperandKind::memory, 0);
  (is_small(bytes.constant) ? address.value : outer.constant) = bytes.constant;
  address.base = materialize(code, outer);
  if (inner.terms.empty()) return address;
  if (int64_t& scale = inner.terms[0].second;
      inner.terms.size() == 1 && (scale == 2 || scale == 4 || scale == 8)) {
    address.shift = static_cast<uint8_t>(std::countr_zero(static_cast<uint64_t>(scale)));
    scale = 1;
  }
  address.index = materialize(code, inner);
  return address;
}

DType index_type(const Nest& nest) { return nest.wide ? DType::int64 : DType::int32; }

Vector to_vector(Code& code, DType dtype, const Offset& offset) {
  Vector total;
  if (offset.rest.exists()) total = converted(code, dtype, offset.rest);
  const PerLane constants = lane_constants(offset);
  if (constants != PerLane{}) add_vector(code, total, per_lane(code, dtype, constants));
  if (!offset.base.terms.empty()) {
    add_vector(code, total,
               broadcast(code, dtype, materialize(code, without_constant(offset.base))));
  }
  return total.exists() ? total : splat(code, dtype, 0);
}

void require(Function& function, Predicate& predicate, const Offset& offset) {
  Code& code = function.code;
  if (offset.rest.exists()) {
    const DType dtype = index_type(function.kernel.nest);
    const Vector value = to_vector(code, dtype, offset);
    narrow(code, predicate.lanes,
           map(code, Operation::less, DType::bool_, splat(code, dtype, ~Bits{0}), value));
    return;
  }
  if (offset.base.terms.empty()) {
    const auto [least, most] = std::ranges::minmax(lane_constants(offset));
    predicate.never |= most < 0;
    if (least >= 0 || most < 0) return;
  }
  if (offset.is_uniform()) {
    predicate.uniform.push_back(offset.base);
  } else {
    narrow(code, predicate.lanes, is_not_negative(code, offset));
  }
}

Vector to_vector(Code& code, const Predicate& predicate) {
  if (predicate.never || predicate.is_always()) {
    return splat(code, DType::bool_, predicate.never ? 0 : 1);
  }
  Vector lanes = predicate.lanes;
  for (const Sum& condition : predicate.uniform) {
    narrow(code, lanes, is_not_negative(code, {.base = condition}));
  }
  return lanes;
}

Site::Site(Function& function, const Instruction& instruction, const Digits& digits,
           std::optional<int> lane)
    : function_(function),
      instruction_(instruction),
      digits_(digits),
      lane_(lane),
      quotients_(function.kernel.nest.quotients.size()) {}

void Site::set_operand(const Vector& value) {
  if (value.is_uniform) {
    operand_.base.add(first_lane(function_.code, value), 1);
  } else {
    operand_.rest = converted(function_.code, index_type(function_.kernel.nest), value);
  }
}

Offset Site::of(const Affine& affine) {
  Offset result{.base = {.constant = affine.constant}};
  for (const auto& [id, coefficient] : affine.terms) {
    const Variable& variable = function_.stage.variables[id];
    if (variable.kind == VariableKind::grid && variable.extent == 1) continue;
    if (variable.kind == VariableKind::unrolled) {
      result.base.constant += coefficient * digits_[id];
    } else if (variable.kind != VariableKind::lane) {
      result.base.add(function_.counters[id], coefficient);
    } else if (lane_) {
      result.base.constant += coefficient * (*lane_ >> variable.bit & 1);
    } else {
      result.steps[static_cast<size_t>(variable.bit)] = coefficient;
    }
  }
  return result;
}

Offset Site::of(const Formula& formula) {
  Offset result{.base = sum_of(function_, formula.constant)};
  for (const auto& [coefficient, kind, id] : formula.terms) {
    switch (kind) {
      case AtomKind::axis: add(result, of(instruction_.coordinates[id]), coefficient); break;
      case AtomKind::quotient: add(result, quotient(id), coefficient); break;
      case AtomKind::operand: add(result, operand_, coefficient); break;
    }
  }
  return result;
}

Offset Site::cell() {
  const Region& region = function_.kernel.regions[instruction_.slot];
  expect(!region.ring, "a CPU has no rings");
  Offset result;
  for (size_t dimension = 0; dimension < region.dimensions.size(); ++dimension) {
    add(result, of(instruction_.cell[dimension]), {.value = region.dimensions[dimension].stride});
  }
  return result;
}

Offset Site::room(AxisId axis, const Affine& coordinate) {
  Offset result{.base = sum_of(function_, function_.kernel.nest.axes[axis].extent)};
  result.base.constant -= 1;
  add(result, of(coordinate), {.value = -1});
  return result;
}

Predicate Site::where(std::span<const Formula> guard) {
  Predicate predicate;
  for (AxisSet rest = instruction_.mask & ~function_.inside; rest != 0; rest &= rest - 1) {
    const auto axis = static_cast<AxisId>(std::countr_zero(rest));
    require(function_, predicate, room(axis, instruction_.coordinates[axis]));
  }
  for (const Formula& condition : guard) require(function_, predicate, of(condition));
  return predicate;
}

void Site::add(Offset& total, const Offset& term, Size factor) {
  Code& code = function_.code;
  Offset varying{.rest = term.rest};
  if (factor.is_constant()) {
    total.base.add(term.base, factor.value);
    for (size_t bit = 0; bit < kMaxLaneBits; ++bit) {
      total.steps[bit] = plus_product(total.steps[bit], term.steps[bit], factor.value);
    }
  } else {
    const Register parameter = sum_of(function_, factor).terms[0].first;
    total.base.add(parameter, term.base.constant);
    for (const auto& [source, coefficient] : term.base.terms) {
      total.base.add(scalar(code, Scalar::multiply, source, parameter), coefficient);
    }
    varying.steps = term.steps;
  }
  if (varying.is_uniform()) return;
  const DType dtype = index_type(function_.kernel.nest);
  Vector scaled = to_vector(code, dtype, varying);
  if (!factor.is(1)) {
    scaled = map(code, Operation::multiply, dtype, scaled, to_vector(function_, dtype, factor));
  }
  add_vector(code, total.rest, scaled);
}

Offset Site::quotient(uint32_t id) {
  if (const std::optional<Offset>& known = quotients_[id]) return *known;
  Code& code = function_.code;
  const auto& [formula, divisor] = function_.kernel.nest.quotients[id];
  Offset dividend = of(formula);
  drop_low_parts(function_, dividend, divisor);
  Offset result;
  if (dividend.is_uniform()) {
    result.base.add(divide_index(function_, materialize(code, dividend.base), divisor), 1);
  } else {
    const DType dtype = index_type(function_.kernel.nest);
    const Vector whole = to_vector(code, dtype, dividend);
    result.rest = divide_by_shift(function_, whole, function_.kernel.nest.quotients[id]);
    if (!result.rest.exists())
      result.rest =
          map(code, Operation::divide, dtype, whole, to_vector(function_, dtype, divisor));
  }
  quotients_[id] = result;
  return result;
}

}  // namespace samebits::cpu
