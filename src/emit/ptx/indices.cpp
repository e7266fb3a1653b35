#include "emit/ptx/indices.h"

#include <algorithm>
#include <numeric>

namespace samebits::ptx {
namespace {

int64_t wrapping_multiply_add(int64_t a, int64_t b, int64_t c) {
  return static_cast<int64_t>((static_cast<uint64_t>(a) * static_cast<uint64_t>(b)) +
                              static_cast<uint64_t>(c));
}

/// For a * b + c, where a * b and c do not have opposite signs or c is not yet saturated.
int64_t saturating_multiply_add(int64_t a, int64_t b, int64_t c) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result)) {
    return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  }
  return result;
}

int64_t round_down(int64_t number, int64_t step) {
  const int64_t remainder = number % step;
  return number - remainder - (remainder < 0 ? step : 0);
}

/// A common divisor of `divisor` and `number`, which is a power of two and so survives wrapping.
int64_t common_power_of_two(int64_t divisor, int64_t number) {
  constexpr int64_t kLargest = int64_t{1} << 30;
  const int64_t bits = divisor | number | kLargest;
  return bits & -bits;
}

int64_t step_of(const Instruction& scope) {
  return std::ranges::find(scope.coordinates[0].terms, scope.variable, &AffineTerm::variable)
      ->coefficient;
}

bool is_thread_bit(VariableKind kind) {
  return kind == VariableKind::lane || kind == VariableKind::warp;
}

}  // namespace

Indices::Indices(Code& code, const Kernel& kernel, const Stage& stage, const Slots& slots)
    : Unroller(kernel, stage),
      code_(code),
      nest_(kernel.nest),
      stage_(stage),
      first_argument_(slots.arguments),
      bound_(stage.variables.size()),
      width_(is_wide() ? Width::b64 : Width::b32) {}

Operand Indices::count(const Instruction& scope) { return count_steps(scope, false); }

Operand Indices::whole_count(const Instruction& loop) { return count_steps(loop, true); }

Operand Indices::count_steps(const Instruction& scope, bool only_whole) {
  const int64_t most = most_values(scope.variable);
  if (scope.axis == kNone || most == 0) return immediate(most, width_);
  const Size extent = nest_.axes[scope.axis].extent;
  const Parameter extents = range_of(nest_, extent);
  Sum start = sum_of(scope.coordinates[0]);
  if (!only_whole && range(start).most < extents.least) return immediate(most, width_);
  start.variables.erase(scope.variable);
  const int64_t step = std::min(step_of(scope), extents.most);
  const auto apply = [&](std::string_view stem, const Operand& a, const Operand& b) {
    return code_.pure(width_, sized(stem, width_), {a, b});
  };
  const Operand room = apply("sub.s", size(extent, width_), total(compute(start, width_)));
  Operand rounded = apply("max.s", room, "0");
  if (!only_whole) rounded = apply("add.s", rounded, immediate(step - 1, width_));
  return apply("min.u", divide(rounded, {step}), immediate(most, width_));
}

Operand Indices::size(Size size, Width width) {
  if (size.is_constant()) return immediate(size.value, width);
  return code_.parameter(width, first_argument_ + size.parameter);
}

Operand Indices::resize(const Operand& value, Width from, Width to) {
  if (from == to) return value;
  return code_.pure(to, to == Width::b64 ? "cvt.s64.s32" : "cvt.u32.u64", {value});
}

Operand Indices::total(const Offset& offset) {
  const Operand constant = immediate(offset.constant, width_);
  if (offset.base.empty()) return code_.copy(width_, constant);
  if (offset.constant == 0) return offset.base;
  return code_.pure(width_, sized("add.s", width_), {offset.base, constant});
}

Operand Indices::value_of(const Affine& coordinate) {
  return total(compute(sum_of(coordinate), width_));
}

Offset Indices::evaluate(const Formula& formula, const Point& point, const Operand& operand) {
  const Sum sum = sum_of(formula, point, operand);
  const auto [fixed, moving] = split(sum);
  if (fixed.products.empty() || moving.products.empty()) return compute(sum, width_);
  // Each position keeps one register through the loop, and all share the rest.
  Offset offset = compute(fixed, width_);
  const Offset rest = compute(moving, width_);
  offset.base = code_.pure(width_, sized("add.s", width_), {offset.base, rest.base});
  offset.divisor = common_power_of_two(offset.divisor, rest.divisor);
  offset.moves = true;
  return offset;
}

std::array<Indices::Sum, 2> Indices::split(const Sum& sum) const {
  std::array<Sum, 2> parts{{{.constant = sum.constant, .products_divisor = sum.products_divisor},
                            {.products_divisor = sum.products_divisor}}};
  for (const auto& entry : sum.variables) {
    parts.at(stage_.variables[entry.first].kind == VariableKind::loop ? 1 : 0)
        .variables.insert(entry);
  }
  for (const Product& product : sum.products)
    parts.at(product.moves ? 1 : 0).products.push_back(product);
  return parts;
}

Offset Indices::cell(const Region& region, std::span<const Affine> cell, Width width) {
  Sum sum;
  for (size_t i = region.ring ? 1 : 0; i < cell.size(); ++i) {
    add(sum, cell[i], region.dimensions[i].stride);
  }
  if (region.ring) {
    const auto [extent, stride] = region.dimensions[0];
    const Offset sequence = compute(sum_of(cell[0]), width_);
    if (sequence.base.empty()) {
      sum.constant += sequence.constant % extent * stride;
    } else {
      const Operand slot =
          width_ == Width::b32
              ? code_.remainder(total(sequence), immediate(extent))
              : code_.pure(width_, "rem.u64", {total(sequence), immediate(extent)});
      sum.products.push_back({resize(slot, width_, width), immediate(stride, width)});
      sum.products_divisor = common_power_of_two(0, stride);
    }
  }
  return compute(sum, width);
}

bool Indices::is_in_whole_step(const Affine& coordinate, AxisId axis) const {
  if (whole_loop_ == nullptr || whole_loop_->axis != axis) return false;
  const Affine& start = whole_loop_->coordinates[0];
  Sum within = sum_of(coordinate);
  add(within, start, -1);
  return range(within).most <
         std::min(step_of(*whole_loop_), range_of(nest_, nest_.axes[axis].extent).most);
}

Operand Indices::below(const Affine& coordinate, AxisId axis) {
  if (is_in_whole_step(coordinate, axis)) return kAlways;
  const Size extent = nest_.axes[axis].extent;
  const Parameter extents = range_of(nest_, extent);
  const Sum sum = sum_of(coordinate);
  if (range(sum).most < extents.least) return kAlways;
  if (range(sum).least >= extents.most) return kNever;
  const Offset offset = compute(sum, width_);
  // Neighbours that an extent cannot separate share their condition.
  const int64_t constant = round_down(offset.constant, std::gcd(offset.divisor, extents.divisor));
  if (extent.is_constant()) {
    return code_.compare("lt.s", width_, offset.base, immediate(extent.value - constant, width_));
  }
  Operand room = size(extent, width_);
  if (!offset.base.empty()) room = code_.pure(width_, sized("sub.s", width_), {room, offset.base});
  return code_.compare("gt.s", width_, room, immediate(constant, width_));
}

Operand Indices::in_mask(const Instruction& instruction) {
  Operand condition = kAlways;
  for (AxisId axis = 0; axis < nest_.axes.size(); ++axis) {
    if ((instruction.mask & axis_bit(axis)) == 0) continue;
    condition = code_.both(condition, below(instruction.coordinates[axis], axis));
  }
  return condition;
}

Operand Indices::holds(std::span<const Formula> guard, const Point& point, const Operand& operand) {
  Operand condition = kAlways;
  for (const Formula& formula : guard) {
    const Sum sum = sum_of(formula, point, operand);
    if (range(sum).most < 0) return kNever;
    if (range(sum).least >= 0) continue;
    if (const auto [fixed, moving] = split(sum);
        !fixed.products.empty() && !moving.products.empty()) {
      const Operand least =
          code_.pure(width_, sized("neg.s", width_), {compute(moving, width_).base});
      condition = code_.both(condition,
                             code_.compare("ge.s", width_, total(compute(fixed, width_)), least));
      continue;
    }
    const Offset offset = compute(sum, width_);
    const Operand least = immediate(wrapping_multiply_add(offset.constant, -1, 0), width_);
    condition = code_.both(condition, code_.compare("ge.s", width_, offset.base, least));
  }
  return condition;
}

Operand Indices::holds_widely(std::span<const Formula> guard, const Point& point) {
  Operand condition = kAlways;
  for (const Formula& formula : guard) {
    Sum sum;
    for (const FormulaTerm& term : formula.terms) add(sum, point[term.id], term.coefficient.value);
    const Offset offset = compute(sum, Width::b64);
    Operand value = size(formula.constant, Width::b64);
    if (!offset.base.empty()) value = code_.pure(Width::b64, "add.s64", {offset.base, value});
    condition = code_.both(condition, code_.compare("ge.s", Width::b64, value,
                                                    immediate(-offset.constant, Width::b64)));
  }
  return condition;
}

Operand Indices::holds_throughout(std::span<const Formula> guard, const Point& point,
                                  std::span<const VariableId> variables) {
  // Of the conditions that differ in their constants alone, the least decides.
  std::map<Operand, int64_t> least;
  unroll(variables, [&] {
    for (const Formula& formula : guard) {
      const Offset offset = evaluate(formula, point);
      int64_t& constant = least.try_emplace(offset.base, offset.constant).first->second;
      constant = std::min(constant, offset.constant);
    }
  });
  Operand condition = kAlways;
  for (const auto& [base, constant] : least) {
    const Operand bound = immediate(wrapping_multiply_add(constant, -1, 0), width_);
    condition =
        code_.both(condition, code_.compare("ge.s", width_, base.empty() ? "0" : base, bound));
  }
  return condition;
}

Operand Indices::all_zero(std::span<const VariableId> variables) {
  Operand condition = kAlways;
  int64_t thread_bits = 0;
  int64_t cluster_bits = 0;
  for (const VariableId variable : variables) {
    const VariableKind kind = stage_.variables[variable].kind;
    if (kind == VariableKind::unrolled) {
      if (current(variable) != 0) return kNever;
    } else if (is_thread_bit(kind) || kind == VariableKind::cluster) {
      (is_thread_bit(kind) ? thread_bits : cluster_bits) |= int64_t{1} << bit_of(variable);
    } else {
      const Width width = kind == VariableKind::grid ? Width::b32 : width_;
      condition = code_.both(condition, code_.compare("eq.b", width, bound_[variable], "0"));
    }
  }
  for (const bool of_cluster : {false, true}) {
    const int64_t bits = of_cluster ? cluster_bits : thread_bits;
    if (bits == 0) continue;
    const Operand any = code_.has_bits(Width::b32, bit_source(of_cluster), bits);
    condition = code_.both(condition, code_.negation(any));
  }
  return condition;
}

Indices::Range Indices::range(const Sum& sum) const {
  if (!sum.products.empty()) return {INT64_MIN, INT64_MAX};
  Range result{sum.constant, sum.constant};
  for (const auto& [variable, coefficient] : sum.variables) {
    int64_t& end = coefficient < 0 ? result.least : result.most;
    end = saturating_multiply_add(coefficient, most_values(variable) - 1, end);
  }
  return result;
}

void Indices::add(Sum& sum, const Affine& affine, int64_t factor) const {
  sum.constant = wrapping_multiply_add(affine.constant, factor, sum.constant);
  for (const auto& [variable, coefficient] : affine.terms) {
    const int64_t scaled = wrapping_multiply_add(coefficient, factor, 0);
    if (stage_.variables[variable].kind == VariableKind::unrolled) {
      sum.constant = wrapping_multiply_add(scaled, current(variable), sum.constant);
    } else if (most_values(variable) > 1) {
      int64_t& merged = sum.variables[variable];
      merged = wrapping_multiply_add(scaled, 1, merged);
      if (merged == 0) sum.variables.erase(variable);
    }
  }
}

void Indices::add(Sum& sum, const Offset& offset, Size factor) {
  const auto add_product = [&](const Operand& other, bool moves) {
    sum.products.push_back({other, size(factor, width_), moves});
    sum.products_divisor =
        common_power_of_two(sum.products_divisor, range_of(nest_, factor).divisor);
  };
  if (!offset.base.empty()) add_product(offset.base, offset.moves);
  if (factor.is_constant()) {
    sum.constant = wrapping_multiply_add(offset.constant, factor.value, sum.constant);
  } else if (offset.constant != 0) {
    add_product(immediate(offset.constant, width_), false);
  }
}

Indices::Sum Indices::sum_of(const Affine& affine) const {
  Sum sum;
  add(sum, affine, 1);
  return sum;
}

Indices::Sum Indices::sum_of(const Formula& formula, const Point& point, const Operand& operand) {
  Sum sum;
  add(sum, Offset{.constant = 1}, formula.constant);
  for (const FormulaTerm& term : formula.terms) {
    if (term.kind == AtomKind::quotient) {
      add(sum, quotient(nest_.quotients[term.id], point, operand), term.coefficient);
    } else if (term.kind == AtomKind::operand) {
      add(sum, Offset{resize(operand, Width::b64, width_), 0, 1}, term.coefficient);
    } else if (term.coefficient.is_constant()) {
      add(sum, point[term.id], term.coefficient.value);
    } else {
      add(sum, compute(sum_of(point[term.id]), width_), term.coefficient);
    }
  }
  // Products with a register variable go last, so that the positions share the sum of the others.
  std::ranges::stable_partition(sum.products,
                                [](const Product& product) { return product.left[0] == '%'; });
  return sum;
}

Offset Indices::quotient(const Quotient& quotient, const Point& point, const Operand& operand) {
  Offset dividend = evaluate(quotient.dividend, point, operand);
  if (dividend.base.empty() && quotient.divisor.is_constant()) {
    return {.constant = dividend.constant / quotient.divisor.value};
  }
  // Neighbours that no multiple of the divisor can separate share their quotient.
  const int64_t step = std::gcd(dividend.divisor, range_of(nest_, quotient.divisor).divisor);
  dividend.constant = round_down(dividend.constant, step);
  const Operand whole = total(dividend);
  return {divide(whole, quotient.divisor), 0, 1, dividend.moves};
}

Operand Indices::divide(const Operand& dividend, Size divisor) {
  if (divisor.is(1)) return dividend;
  if (!divisor.is_constant() || divisor.value < 1 || width_ != Width::b32) {
    return code_.pure(width_, sized("div.u", width_), {dividend, size(divisor, width_)});
  }
  return code_.quotient(dividend, immediate(divisor.value));
}

/// Adds up from what changes least to what changes most, so that leading sums are shared between
/// accesses and leave loops.
Offset Indices::compute(const Sum& sum, Width width) {
  Offset offset{.constant = sum.constant, .divisor = sum.products_divisor};
  std::vector<Product> products;
  add_bit_fields(products, sum, false, width);
  add_bit_fields(products, sum, true, width);
  for (const VariableKind kind : {VariableKind::grid, VariableKind::loop}) {
    for (const auto& [variable, coefficient] : sum.variables) {
      if (stage_.variables[variable].kind != kind) continue;
      offset.moves |= kind == VariableKind::loop;
      const Width own = kind == VariableKind::grid ? Width::b32 : width_;
      products.push_back({resize(bound_[variable], own, width), immediate(coefficient, width)});
    }
  }
  products.insert(products.end(), sum.products.begin(), sum.products.end());
  for (const auto& [variable, coefficient] : sum.variables) {
    offset.divisor = common_power_of_two(offset.divisor, coefficient);
  }
  for (const auto& [left, right, moves] : products) {
    offset.moves |= moves;
    if (!offset.base.empty()) {
      offset.base = code_.pure(width, sized("mad.lo.s", width), {left, right, offset.base});
    } else {
      offset.base =
          right == "1" ? left : code_.pure(width, sized("mul.lo.s", width), {left, right});
    }
  }
  return offset;
}

/// Neighbouring bits whose coefficients double become one field of the thread's or block's number.
void Indices::add_bit_fields(std::vector<Product>& products, const Sum& sum, bool of_cluster,
                             Width width) {
  std::map<int, int64_t> coefficients;
  for (const auto& [variable, coefficient] : sum.variables) {
    const VariableKind kind = stage_.variables[variable].kind;
    if (of_cluster ? kind == VariableKind::cluster : is_thread_bit(kind)) {
      coefficients[bit_of(variable)] = coefficient;
    }
  }
  const int64_t all = of_cluster ? geometry(stage_, VariableKind::cluster) - 1
                                 : (kLanes * geometry(stage_, VariableKind::warp)) - 1;
  for (auto next = coefficients.begin(); next != coefficients.end();) {
    const auto [low, coefficient] = *next;
    int length = 0;
    while (next != coefficients.end() && next->first == low + length &&
           next->second == wrapping_multiply_add(coefficient, int64_t{1} << length, 0)) {
      ++length;
      ++next;
    }
    const int64_t mask = ((int64_t{1} << length) - 1) << low;
    const bool in_place = coefficient % (int64_t{1} << low) == 0;
    Operand field = bit_source(of_cluster);
    if (mask != all) field = code_.pure(Width::b32, "and.b32", {field, immediate(mask)});
    if (!in_place) field = code_.pure(Width::b32, "shr.u32", {field, immediate(low)});
    products.push_back({resize(field, Width::b32, width),
                        immediate(in_place ? coefficient >> low : coefficient, width)});
  }
}

int Indices::bit_of(VariableId variable) const {
  const Variable& declared = stage_.variables[variable];
  return declared.bit + (declared.kind == VariableKind::warp ? kLaneBits : 0);
}

Operand Indices::bit_source(bool of_cluster) {
  return of_cluster ? code_.copy(Width::b32, "%cluster_ctarank") : code_.thread();
}

}  // namespace samebits::ptx
