#include "prove/integers.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>

namespace samebits::smt {
namespace {

Term modulo(Term a, int width) { return a - (a / power_of_two(width) * power_of_two(width)); }

int trailing_zeros(Term a) {
  if (a->is_constant) return std::min(std::countr_zero(a->least), a->sort);
  if (a->head != "concat") return 0;
  const int low = trailing_zeros(a->operands[1]);
  return low == a->operands[1]->sort ? low + trailing_zeros(a->operands[0]) : low;
}

bool are_fields(Term high, Term low) {
  return std::cmp_less_equal(std::bit_width(low->most), trailing_zeros(high));
}

bool is_numeral(Term a) { return a->operands.empty() && !a->is_declared; }

}  // namespace

Term power_of_two(int exponent) {
  return exponent < 64 ? number(uint64_t{1} << exponent)
                       : apply("18446744073709551616", kInteger, {});
}

Term expanded(Term a, Term b) {
  if (is_numeral(a) || is_numeral(b)) return a * b;
  for (int side = 0; side < 2; ++side, std::swap(a, b)) {
    const std::vector<Term>& parts = a->operands;
    if (a->head == "ite") return choose(parts[0], expanded(parts[1], b), expanded(parts[2], b));
    if (a->head == "+" || a->head == "-")
      return apply(a->head, kInteger, {expanded(parts[0], b), expanded(parts[1], b)});
    if (a->head == "*" && is_numeral(parts[1])) return expanded(parts[0], b) * parts[1];
  }
  return a->number < b->number ? a * b : b * a;
}

Term Integers::of(Term term) {
  if (const auto found = known_.find(term->number); found != known_.end()) return found->second;
  const Term result = translate(term);
  return known_[term->number] = result;
}

Term Integers::signed_of(Term term) {
  const int width = term->sort;
  return choose(of(top_bit(term)), of(term) - power_of_two(width), of(term));
}

Term Integers::quotient(Term term, Term a, Term b) {
  const Term result =
      variable("quotient" + std::to_string(term->number), kInteger, term->least, term->most);
  const Term rest = a - expanded(result, b);
  definitions_ = definitions_ & choose(is(b, 0), is(result, mask_of(term->sort)),
                                       at_most(number(0), rest) & less(rest, b));
  return result;
}

Term Integers::translate(Term term) {
  const int width = term->sort;
  const std::string& head = term->head;
  if (width == kBool && term->operands.empty()) return term;
  if (term->is_constant) return number(term->least);
  if (term->operands.empty()) return variable(head, kInteger, term->least, term->most);
  const Term first = term->operands.front();
  const Term last = term->operands.back();
  std::vector<Term> operands;
  for (const Term operand : term->operands) operands.push_back(of(operand));
  const Term a = operands.front();
  const Term b = operands.back();
  if (head == "bvult")
    return first->most < last->least || first->least >= last->most
               ? truth(first->most < last->least)
               : less(a, b);
  if (head == "bvslt") return less(signed_of(first), signed_of(last));
  if (head == "ite") return choose(a, operands[1], b);
  if (width == kBool) return apply(head, kBool, operands);
  if (head == "concat") return first->most == 0 ? b : (a * power_of_two(last->sort)) + b;
  if (head == "bvnot") return number(mask_of(width)) - a;
  if (head == "bvor" && (are_fields(first, last) || are_fields(last, first))) return a + b;
  if (head == "bvudiv") return a / b;
  if (head.starts_with("quotient")) return quotient(term, a, b);
  if (head.starts_with("(_ extract")) {
    const Term above = first_bit(term) == 0 ? a : a / power_of_two(first_bit(term));
    return first->most >> first_bit(term) <= mask_of(width) ? above : modulo(above, width);
  }
  const bool may_wrap = term->most - term->least == mask_of(width);
  const Term whole = power_of_two(width);
  if (head == "bvadd") return may_wrap ? choose(less(a + b, whole), a + b, a + b - whole) : a + b;
  if (head == "bvsub") return may_wrap ? choose(less(a, b), a - b + whole, a - b) : a - b;
  if (head == "bvmul" || head.starts_with("product"))
    return may_wrap ? modulo(expanded(a, b), width) : expanded(a, b);
  throw Unsupported{head + " has no form over the integers"};
}

}  // namespace samebits::smt
