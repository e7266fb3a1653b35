#include "prove/meaning.h"

#include <fmt/core.h>

#include <bit>
#include <cmath>

namespace samebits::proving {
namespace {

using namespace smt;
using enum Operation;

constexpr std::string_view kAnyNan = "any_nan";

std::string float_sort(DType dtype) {
  if (is_half(dtype)) return dtype == DType::float16 ? "5 11" : "8 8";
  return dtype == DType::float32 ? "8 24" : "11 53";
}

Term nan_of(DType dtype) { return constant(canonical_nan(dtype), sort_of(dtype)); }

Term exceeds_infinity(Term bits, DType dtype) {
  const uint64_t nan = canonical_nan(dtype);
  const Term size = resize(bits, bits->sort - 1);
  return smt::less(like(size, nan & (nan - 1)), size);
}

/// Undoes a step that only changes one NaN into another, so that the text's terms and the source's
/// stay alike.
Term up_to_nan(Term bits, DType dtype) {
  if (bits->head != "ite" || bits->operands[0] != exceeds_infinity(bits->operands[2], dtype))
    return bits;
  const Term nan = bits->operands[1];
  const bool is_any = nan->head == "bvor" && nan->operands[0]->head.starts_with(kAnyNan);
  return is_any || nan == nan_of(dtype) ? bits->operands[2] : bits;
}

Term canonical(Term bits, DType dtype) {
  return choose(is_nan(bits, dtype), nan_of(dtype), up_to_nan(bits, dtype));
}

/// A float's place among the integers, with -0 below +0.
Term rank(Term bits) {
  return choose(top_bit(bits), ~bits, bits | like(bits, uint64_t{1} << (bits->sort - 1)));
}

std::string saturated(const std::string& x, DType to, DType from) {
  const int width = sort_of(to);
  const bool is_signed = is_signed_integer(to);
  const uint64_t most = mask_of(is_signed ? width - 1 : width);
  const std::string limit = fmt::format("((_ to_fp {}) RNE {:.1f})", float_sort(from),
                                        std::ldexp(1.0, std::bit_width(most)));
  const std::string is_low = is_signed ? fmt::format("(fp.leq {} (fp.neg {}))", x, limit)
                                       : fmt::format("(fp.isNegative {})", x);
  return fmt::format(
      "(ite (fp.isNaN {0}) (_ bv0 {1}) (ite (fp.geq {0} {2}) (_ bv{3} {1}) (ite {4} (_ bv{5} {1}) "
      "((_ fp.to_{6}bv {1}) RTZ {0}))))",
      x, width, limit, most, is_low, ~most & mask_of(width), is_signed ? 's' : 'u');
}

std::string definition_of(Operation operation, DType dtype, DType source) {
  const std::string a = as_float("x0", source);
  const std::string both = a + ' ' + as_float("x1", source);
  switch (operation) {
    case add: return fmt::format("(fp.add RNE {})", both);
    case subtract: return fmt::format("(fp.sub RNE {})", both);
    case multiply: return fmt::format("(fp.mul RNE {})", both);
    case divide: return fmt::format("(fp.div RNE {})", both);
    case fma: return fmt::format("(fp.fma RNE {} {})", both, as_float("x2", source));
    case sqrt: return fmt::format("(fp.sqrt RNE {})", a);
    case floor: return fmt::format("(fp.roundToIntegral RTN {})", a);
    case round: return fmt::format("(fp.roundToIntegral RNE {})", a);
    case Operation::equal: return fmt::format("(fp.eq {})", both);
    case not_equal: return fmt::format("(not (fp.eq {}))", both);
    case Operation::less: return fmt::format("(fp.lt {})", both);
    case less_equal: return fmt::format("(fp.leq {})", both);
    case cast:
      if (is_integer(dtype)) return saturated(a, dtype, source);
      return fmt::format("((_ to_fp{} {}) RNE {})", is_unsigned_integer(source) ? "_unsigned" : "",
                         float_sort(dtype), is_float(source) ? a : "x0");
    default: throw Unsupported{fmt::format("the hardware alone defines {}", name_of(operation))};
  }
}

Term on_floats(Operation operation, DType dtype, DType source, std::span<const Term> operands) {
  const Term a = operands.front();
  const Term b = operands.back();
  const Term sign = like(a, uint64_t{1} << (a->sort - 1));
  if (operation == negate || operation == absolute)
    return operation == negate ? a ^ sign : a & ~sign;
  if (operation == minimum || operation == maximum) {
    const Term is_less = smt::less(rank(a), rank(b));
    return choose(is_nan(a, dtype) | is_nan(b, dtype), nan_of(dtype),
                  choose(operation == minimum ? is_less : ~is_less, a, b));
  }
  // Emitters rely on this much even of a function that is left uninterpreted: which NaN goes in
  // does not matter, and with one in arithmetic, nor do the other operands.
  Term has_nan = truth(false);
  for (const Term operand : operands)
    has_nan = has_nan | (is_float(source) ? is_nan(operand, source) : truth(false));
  std::vector<Term> arguments(operands.begin(), operands.end());
  for (Term& argument : arguments) {
    if (is_float(source)) argument = choose(has_nan, nan_of(source), up_to_nan(argument, source));
  }
  std::string definition = definition_of(operation, dtype, source);
  if (is_float(dtype)) {
    definition = fmt::format("(let ((y {})) (ite (fp.isNaN y) {} (fp.to_ieee_bv y)))", definition,
                             nan_of(dtype)->head);
  }
  const Term result =
      call(fmt::format("{}_{}", operation == cast ? name_of(dtype) : name_of(operation),
                       name_of(source)),
           sort_of(dtype), arguments, kFloats, definition);
  return is_float(dtype) ? canonical(choose(has_nan, nan_of(dtype), result), dtype) : result;
}

Term on_integers(Operation operation, bool is_signed, Term a, Term b) {
  const auto is_less = [&](Term x, Term y) {
    return is_signed ? less_signed(x, y) : smt::less(x, y);
  };
  const auto negated_if = [](Term condition, Term x) {
    return choose(condition, like(x, 0) - x, x);
  };
  switch (operation) {
    case add: return a + b;
    case subtract: return a - b;
    case multiply: return a * b;
    case divide:
      return choose(is(b, 0), like(b, 0),
                    is_signed ? negated_if(top_bit(a) ^ top_bit(b),
                                           negated_if(top_bit(a), a) / negated_if(top_bit(b), b))
                              : a / b);
    case minimum: return choose(is_less(a, b), a, b);
    case maximum: return choose(is_less(a, b), b, a);
    case bit_and: return a & b;
    case bit_or: return a | b;
    case bit_xor: return a ^ b;
    case shift_left: return a << b;
    case shift_right: return is_signed ? shift_signed(a, b) : a >> b;
    case popcount: return count_ones(a);
    case clz: return leading_zeros(a);
    case Operation::equal: return smt::equal(a, b);
    case not_equal: return ~smt::equal(a, b);
    case Operation::less: return is_less(a, b);
    case less_equal: return ~is_less(b, a);
    default: throw Unsupported{fmt::format("{} does not take integers", name_of(operation))};
  }
}

/// The expressions of a Nest at one point, and at one step of each open loop.
class Evaluator {
 public:
  Evaluator(const Nest& nest, std::span<const Term> point)
      : nest_(nest), point_(point.begin(), point.end()), values_(nest.expressions.size()) {}

  Term value(ExpressionId id) {
    if (!values_[id]) values_[id] = compute(nest_.expressions[id]);
    return values_[id];
  }

 private:
  Term holds(const Expression& expression, Term operand) {
    Term all = truth(true);
    for (const Formula& formula : expression.guard)
      all = all & ~top_bit(value_at(nest_, formula, point_, operand));
    return all;
  }

  Term load(const Expression& load, Term operand) {
    const auto size = static_cast<int>(size_of(load.dtype));
    const Term byte = value_at(nest_, load.formula, point_, operand) * constant(size, 64);
    const Term word = extract(byte, 2, 32);
    Term bits = input_word(load.slot, word);
    if (size == 8) bits = concat(input_word(load.slot, word + like(word, 1)), bits);
    if (size < 4)
      bits = resize(bits >> resize(concat(extract(byte, 0, 2), constant(0, 3)), 32), 8 * size);
    bits = choose(holds(load, operand), bits, like(bits, 0));
    return load.dtype == DType::bool_ ? ~is(bits, 0) : bits;
  }

  Term run_loop(const Expression& loop) {
    std::vector<const Expression*> updates;
    for (ExpressionId id = loop.operands[1];
         nest_.expressions[id].kind == ExpressionKind::update;) {
      id = updates.emplace_back(&nest_.expressions[id])->operands[2];
    }
    std::vector<Term> states(nest_.expressions.size());
    for (const Expression* update : updates) {
      states[update->operands[0]] = value(nest_.expressions[update->operands[0]].operands[0]);
    }
    for (int64_t step = 0; step < nest_.axes[loop.axis].extent.value; ++step) {
      Evaluator body = *this;
      body.point_[loop.axis] = constant(step, 64);
      for (const Expression* update : updates)
        body.values_[update->operands[0]] = states[update->operands[0]];
      for (const Expression* update : updates)
        states[update->operands[0]] = body.value(update->operands[1]);
    }
    return states[loop.operands[0]];
  }

  Term compute(const Expression& expression) {
    if (expression.kind == ExpressionKind::loop) return run_loop(expression);
    std::vector<Term> operands;
    for (const ExpressionId id : expression.operands) {
      if (id != kNone) operands.push_back(value(id));
    }
    const int sort = sort_of(expression.dtype);
    const Term last = operands.empty() ? Term() : operands.back();
    switch (expression.kind) {
      case ExpressionKind::constant: return constant(expression.value.value, sort);
      case ExpressionKind::scalar:
        return sort == kBool ? is(resize(scalar_argument(expression.slot), 1), 1)
                             : resize(scalar_argument(expression.slot), sort);
      case ExpressionKind::position:
        return resize(value_at(nest_, expression.formula, point_, last), sort);
      case ExpressionKind::test: return holds(expression, last);
      case ExpressionKind::bound:
        return choose(smt::less(last, like(last, expression.value.value)), last, like(last, 0));
      case ExpressionKind::load: return load(expression, last);
      case ExpressionKind::map:
        return meaning(expression.operation, expression.dtype,
                       nest_.expressions[expression.operands.at(operands.size() - 1)].dtype,
                       operands);
      default: throw Unsupported{"it is no map kernel"};
    }
  }

  const Nest& nest_;
  std::vector<Term> point_;
  std::vector<Term> values_;
};

}  // namespace

std::string as_float(std::string_view bits, DType dtype) {
  return fmt::format("((_ to_fp {}) {})", float_sort(dtype), bits);
}

Term is_nan(Term bits, DType dtype) { return exceeds_infinity(up_to_nan(bits, dtype), dtype); }

Term meaning(Operation operation, DType dtype, DType source, std::span<const Term> operands) {
  const Term a = operands.front();
  if (operation == select) return choose(a, operands[1], operands[2]);
  if (operation == bitcast) return a;
  if (is_float(source) || is_float(dtype)) return on_floats(operation, dtype, source, operands);
  if (operation != cast)
    return on_integers(operation, is_signed_integer(source), a, operands.back());
  if (source == DType::bool_)
    return choose(a, constant(1, sort_of(dtype)), constant(0, sort_of(dtype)));
  return resize(a, sort_of(dtype), is_signed_integer(source));
}

Term with_any_nan(Term value) {
  const Term result = up_to_nan(value, DType::float32);
  const Term arbitrary = variable(fmt::format("{}{}", kAnyNan, result->number), 32);
  const Term has_payload =
      choose(is(resize(arbitrary, 23), 0), like(value, 0x7F800001), like(value, 0x7F800000));
  return choose(is_nan(result, DType::float32), arbitrary | has_payload, result);
}

Term input_word(uint32_t input, Term word) {
  return call(fmt::format("input{}", input), 32, {word});
}

Term scalar_argument(uint32_t number) { return variable(fmt::format("scalar{}", number), 64); }

Term value_at(const Nest& nest, const Formula& formula, std::span<const Term> point, Term operand) {
  // Subtracting last keeps the bounds of the terms.
  Term added = constant(std::max<int64_t>(formula.constant.value, 0), 64);
  Term taken = constant(std::max<int64_t>(-formula.constant.value, 0), 64);
  for (const auto& [coefficient, kind, id] : formula.terms) {
    Term atom = kind == AtomKind::axis ? point[id] : operand;
    if (kind == AtomKind::quotient) {
      const Quotient& quotient = nest.quotients[id];
      atom =
          value_at(nest, quotient.dividend, point, operand) / constant(quotient.divisor.value, 64);
    }
    Term& side = coefficient.value < 0 ? taken : added;
    side = side + (atom * constant(std::abs(coefficient.value), 64));
  }
  return added - taken;
}

Term value_at(const Nest& nest, ExpressionId expression, std::span<const Term> point) {
  return Evaluator(nest, point).value(expression);
}

}  // namespace samebits::proving
