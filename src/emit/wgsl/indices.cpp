#include "emit/wgsl/indices.h"

#include <algorithm>
#include <array>

#include "emit/wgsl/layout.h"
#include "emit/wgsl/primitives.h"

namespace samebits::wgsl {
namespace {

void add_term(Sum& sum, const Name& name, uint64_t coefficient) {
  const auto known = std::ranges::find(sum.terms, name, &std::pair<Name, uint64_t>::first);
  if (known == sum.terms.end()) {
    sum.terms.emplace_back(name, coefficient);
  } else {
    known->second += coefficient;
  }
}

}  // namespace

Name Indices::apply(Operation operation, const Name& a, const Name& b, DType dtype) {
  return primitive(code_, operation, dtype, dtype, std::array{Element{a}, Element{b}}).name;
}

Name Indices::resized(const Name& value, DType from, DType to) {
  return primitive(code_, Operation::cast, to, from, std::array{Element{value}}).name;
}

int Indices::bit_of(VariableId variable) const {
  const Variable& declared = stage_.variables[variable];
  const auto lanes = std::ranges::count(stage_.variables, VariableKind::lane, &Variable::kind);
  return declared.bit + (declared.kind == VariableKind::warp ? static_cast<int>(lanes) : 0);
}

Name Indices::size(Size size, DType dtype) {
  if (size.is_constant()) return literal(dtype, static_cast<Bits>(size.value));
  return uniform(code_, UniformPairs::kArguments + size.parameter, dtype);
}

void Indices::add(Sum& sum, const Affine& affine, uint64_t factor) {
  sum.constant += affine.constant * factor;
  for (const auto& [variable, coefficient] : affine.terms) {
    const VariableKind kind = stage_.variables[variable].kind;
    const uint64_t scaled = coefficient * factor;
    if (kind == VariableKind::unrolled) {
      sum.constant += scaled * unroller_.current(variable);
    } else if (kind == VariableKind::lane || kind == VariableKind::warp) {
      sum.thread_bits[bit_of(variable)] += scaled;
    } else if (unroller_.most_values(variable) > 1) {
      add_term(sum, resized(bound_[variable], DType::uint32, dtype_), scaled);
    }
  }
}

void Indices::add(Sum& sum, const Name& index, Size factor) {
  if (factor.is_constant()) {
    add_term(sum, index, factor.value);
  } else {
    add_term(sum, apply(Operation::multiply, index, size(factor, dtype_), dtype_), 1);
  }
}

Sum Indices::sum_of(const Formula& formula, const Point& point, const Name& operand) {
  Sum sum;
  if (formula.constant.is_constant()) {
    sum.constant = formula.constant.value;
  } else {
    add_term(sum, size(formula.constant, dtype_), 1);
  }
  for (const auto& [coefficient, kind, id] : formula.terms) {
    if (kind == AtomKind::quotient) {
      const auto& [dividend, divisor] = nest_.quotients[id];
      const Name whole = value(sum_of(dividend, point, operand), dtype_);
      const DType as = dtype_ == DType::int64 ? DType::uint64 : DType::uint32;
      add(sum, apply(Operation::divide, whole, size(divisor, dtype_), as), coefficient);
    } else if (kind == AtomKind::operand) {
      add(sum, resized(operand, DType::int64, dtype_), coefficient);
    } else if (coefficient.is_constant()) {
      add(sum, point[id], coefficient.value);
    } else {
      // The positions share all but their multiple of the stride.
      Sum coordinate;
      add(coordinate, point[id], 1);
      const uint64_t own = std::exchange(coordinate.constant, 0);
      add(sum, value(coordinate, dtype_), coefficient);
      add_term(sum, size(coefficient, dtype_), own);
    }
  }
  return sum;
}

Sum Indices::cell(const Region& region, std::span<const Affine> cell) {
  Sum sum;
  for (size_t i = 0; i < cell.size(); ++i) add(sum, cell[i], region.dimensions[i].stride);
  return sum;
}

/// The constant comes last, so that a tile's positions share the rest.
Name Indices::value(const Sum& sum, DType dtype) {
  Name total;
  const auto add_multiple = [&](Name term, uint64_t coefficient) {
    if (coefficient == 0) return;
    if (coefficient != 1)
      term = apply(Operation::multiply, term, literal(dtype_, coefficient), dtype_);
    total = total.empty() ? term : apply(Operation::add, total, term, dtype_);
  };
  // Neighbouring bits whose coefficients double are one field of the thread's number.
  for (auto next = sum.thread_bits.begin(); next != sum.thread_bits.end();) {
    const auto [low, coefficient] = *next;
    int length = 0;
    for (; next != sum.thread_bits.end() && next->first == low + length &&
           next->second == coefficient << length;
         ++next) {
      ++length;
    }
    const Name field = code_.let("(thread >> {}u) & {}u", low, (1 << length) - 1);
    add_multiple(resized(field, DType::uint32, dtype_), coefficient);
  }
  for (const auto& [term, coefficient] : sum.terms) add_multiple(term, coefficient);
  if (total.empty()) total = code_.let("{}", literal(dtype_, 0));
  add_multiple(literal(dtype_, sum.constant), sum.constant == 0 ? 0 : 1);
  return resized(total, dtype_, dtype);
}

Name Indices::below(const Affine& coordinate, AxisId axis) {
  const Size extent = nest_.axes[axis].extent;
  Sum sum;
  add(sum, coordinate, 1);
  if (std::cmp_greater_equal(sum.constant, range_of(nest_, extent).most)) return kFalse;
  return apply(Operation::less, value(sum, dtype_), size(extent, dtype_), dtype_);
}

Name Indices::in_mask(const Instruction& instruction) {
  Name condition = kTrue;
  for (AxisId axis = 0; axis < nest_.axes.size(); ++axis) {
    if ((instruction.mask & axis_bit(axis)) == 0) continue;
    condition = code_.both(condition, below(instruction.coordinates[axis], axis));
  }
  return condition;
}

Name Indices::holds(std::span<const Formula> guard, const Point& point, const Name& operand) {
  Name condition = kTrue;
  for (const Formula& formula : guard) {
    const Name whole = value(sum_of(formula, point, operand), dtype_);
    condition =
        code_.both(condition, code_.let("{}{} < SIGN", whole, dtype_ == DType::int64 ? ".y" : ""));
  }
  return condition;
}

Name Indices::holds_widely(std::span<const Formula> guard, const Point& point) {
  const DType own = std::exchange(dtype_, DType::int64);
  Name condition = holds(guard, point);
  dtype_ = own;
  return condition;
}

Name Indices::all_zero(std::span<const VariableId> variables) {
  Name condition = kTrue;
  int thread_bits = 0;
  for (const VariableId variable : variables) {
    const VariableKind kind = stage_.variables[variable].kind;
    if (kind == VariableKind::unrolled) {
      if (unroller_.current(variable) != 0) return kFalse;
    } else if (kind == VariableKind::lane || kind == VariableKind::warp) {
      thread_bits |= 1 << bit_of(variable);
    } else {
      condition = code_.both(condition, code_.let("{} == 0u", bound_[variable]));
    }
  }
  if (thread_bits == 0) return condition;
  return code_.both(condition, code_.let("(thread & {}u) == 0u", thread_bits));
}

}  // namespace samebits::wgsl
