#include "prove/smt.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <unordered_set>
#include <utility>

#include "base/error.h"

namespace samebits::smt {
namespace {

constinit thread_local Scope* innermost = nullptr;

std::string key_of(const Node& node) {
  std::string key = fmt::format("{} {}", node.head, node.sort);
  if (node.is_declared) key += fmt::format(" {}-{}", node.least, node.most);
  for (const Term operand : node.operands) key += fmt::format(" {}", operand->number);
  return key;
}

/// The bounds count only if they are in order and within the sort.
Term bounded(std::string head, int sort, std::vector<Term> operands, __int128_t least,
             __int128_t most) {
  const bool fits = sort > 0 && least >= 0 && least <= most && most <= mask_of(sort);
  return Scope::intern({std::move(head), sort, std::move(operands),
                        fits ? static_cast<uint64_t>(least) : 0,
                        fits ? static_cast<uint64_t>(most) : mask_of(std::max(sort, 0))});
}

bool are_constant(Term a, Term b) {
  expect(a->sort == b->sort, "operands have one sort");
  return a->is_constant && b->is_constant;
}

bool is_constant(Term a, uint64_t value) {
  return a->is_constant && a->least == (value & mask_of(a->sort));
}

uint64_t ones_up_to(uint64_t value) { return value == 0 ? 0 : mask_of(std::bit_width(value)); }

Term nonlinear(const char* name, const char* head, Term a, Term b, __int128_t least,
               __int128_t most) {
  Node node = *bounded(head, a->sort, {a, b}, least, most).operator->();
  node.head = fmt::format("{}{}", name, a->sort);
  node.is_declared = true;
  node.abstraction = kProducts;
  node.definition = fmt::format("({} x0 x1)", head);
  return Scope::intern(std::move(node));
}

}  // namespace

Scope::Scope() : outer_(std::exchange(innermost, this)) {}
Scope::~Scope() { innermost = outer_; }

Term Scope::intern(Node node) {
  constexpr int64_t kMostRequests = 2'000'000;
  Scope& scope = *innermost;
  if (++scope.requests_ > kMostRequests) throw Unsupported{"it takes more than 2,000,000 terms"};
  Term& term = scope.known_[key_of(node)];
  if (term) return term;
  node.number = scope.nodes_.size();
  return term = Term(&scope.nodes_.emplace_back(std::move(node)));
}

void Scope::replace(Term term, Term replacement) {
  innermost->known_[key_of(*term.operator->())] = replacement;
}

std::vector<Term> cone_of(std::vector<Term> terms) {
  std::unordered_set<uint32_t> seen;
  std::vector<Term> cone;
  while (!terms.empty()) {
    const Term term = terms.back();
    terms.pop_back();
    if (!seen.insert(term->number).second) continue;
    cone.push_back(term);
    terms.insert(terms.end(), term->operands.begin(), term->operands.end());
  }
  std::ranges::sort(cone, {}, [](Term term) { return term->number; });
  return cone;
}

Term constant(uint64_t value, int sort) {
  if (sort == kInteger) return apply(std::to_string(value), sort, {});
  value &= mask_of(sort);
  std::string text =
      sort == kBool ? (value == 0 ? "false" : "true") : fmt::format("(_ bv{} {})", value, sort);
  return Scope::intern({std::move(text), sort, {}, value, value, true});
}

Term variable(const std::string& name, int sort, uint64_t least, uint64_t most) {
  if (sort != kInteger) most = std::min(most, mask_of(sort));
  return least == most ? constant(least, sort)
                       : Scope::intern({name, sort, {}, least, most, false, true});
}

Term call(const std::string& name, int sort, std::vector<Term> operands, Abstraction abstraction,
          std::string definition) {
  return Scope::intern({name, sort, std::move(operands), 0, mask_of(sort), false, true, abstraction,
                        std::move(definition)});
}

Term apply(std::string head, int sort, std::vector<Term> operands) {
  return bounded(std::move(head), sort, std::move(operands), 0, -1);
}

Term operator+(Term a, Term b) {
  if (a->sort == kInteger) return apply("+", kInteger, {a, b});
  if (are_constant(a, b)) return like(a, a->least + b->least);
  if (is_constant(a, 0) || is_constant(b, 0)) return is_constant(a, 0) ? b : a;
  return bounded("bvadd", a->sort, {a, b}, __int128_t{a->least} + b->least,
                 __int128_t{a->most} + b->most);
}

Term operator-(Term a, Term b) {
  if (a->sort == kInteger) return apply("-", kInteger, {a, b});
  if (are_constant(a, b)) return like(a, a->least - b->least);
  if (is_constant(b, 0)) return a;
  return bounded("bvsub", a->sort, {a, b}, __int128_t{a->least} - b->most,
                 __int128_t{a->most} - b->least);
}

Term operator*(Term a, Term b) {
  if (a->sort == kInteger) return apply("*", kInteger, {a, b});
  if (are_constant(a, b)) return like(a, a->least * b->least);
  if (a->is_constant) std::swap(a, b);
  if (is_constant(b, 0) || is_constant(b, 1)) return is_constant(b, 0) ? b : a;
  const auto least = static_cast<__int128_t>(__uint128_t{a->least} * b->least);
  const auto most = static_cast<__int128_t>(__uint128_t{a->most} * b->most);
  return b->is_constant ? bounded("bvmul", a->sort, {a, b}, least, most)
                        : nonlinear("product", "bvmul", a, b, least, most);
}

Term operator/(Term a, Term b) {
  if (a->sort == kInteger) return apply("div", kInteger, {a, b});
  if (is_constant(b, 0)) return ~b;
  if (are_constant(a, b)) return like(a, a->least / b->least);
  if (!b->is_constant)
    return nonlinear("quotient", "bvudiv", a, b, 0,
                     b->least == 0 ? -1 : __int128_t{a->most} / b->least);
  if (std::has_single_bit(b->least)) return a >> like(a, std::countr_zero(b->least));
  // A divider's size is the square of its width.
  const int width = std::bit_width(std::max(a->most, b->least));
  if (width < a->sort) return resize(resize(a, width) / resize(b, width), a->sort);
  return bounded("bvudiv", a->sort, {a, b}, a->least / b->least, a->most / b->least);
}

Term less(Term a, Term b) {
  if (are_constant(a, b)) return truth(a->least < b->least);
  return apply(a->sort == kInteger ? "<" : "bvult", kBool, {a, b});
}

Term operator&(Term a, Term b) {
  if (are_constant(a, b)) return like(a, a->least & b->least);
  if (a->is_constant) std::swap(a, b);
  if (a == b || is_constant(b, -1)) return a;
  if (is_constant(b, 0)) return b;
  if (b->is_constant && b->least == ones_up_to(b->least))
    return resize(resize(a, std::bit_width(b->least)), a->sort);
  return bounded(a->sort == kBool ? "and" : "bvand", a->sort, {a, b}, 0,
                 std::min(a->most, b->most));
}

Term operator|(Term a, Term b) {
  if (are_constant(a, b)) return like(a, a->least | b->least);
  if (a->is_constant) std::swap(a, b);
  if (a == b || is_constant(b, 0)) return a;
  if (is_constant(b, -1)) return b;
  return bounded(a->sort == kBool ? "or" : "bvor", a->sort, {a, b}, std::max(a->least, b->least),
                 ones_up_to(a->most | b->most));
}

Term operator^(Term a, Term b) {
  if (are_constant(a, b)) return like(a, a->least ^ b->least);
  if (a->is_constant) std::swap(a, b);
  if (is_constant(b, 0) || is_constant(b, -1)) return is_constant(b, 0) ? a : ~a;
  return bounded(a->sort == kBool ? "xor" : "bvxor", a->sort, {a, b}, 0,
                 ones_up_to(a->most | b->most));
}

Term operator~(Term a) {
  if (a->is_constant) return like(a, ~a->least);
  if (a->head == "not") return a->operands[0];
  const uint64_t mask = mask_of(a->sort);
  return bounded(a->sort == kBool ? "not" : "bvnot", a->sort, {a}, mask - a->most, mask - a->least);
}

Term equal(Term a, Term b) {
  if (are_constant(a, b) || a == b) return truth(a == b);
  if (a->sort > 0 && (a->most < b->least || b->most < a->least)) return truth(false);
  return apply("=", kBool, {a, b});
}

Term choose(Term condition, Term yes, Term no) {
  expect(condition->sort == kBool && yes->sort == no->sort, "a choice has a bool and one sort");
  if (condition->is_constant || yes == no) return condition->least != 0 ? yes : no;
  return bounded("ite", yes->sort, {condition, yes, no}, std::min(yes->least, no->least),
                 std::max(yes->most, no->most));
}

Term operator<<(Term a, Term count) {
  if (!count->is_constant) return apply("bvshl", a->sort, {a, count});
  if (std::cmp_greater_equal(count->least, a->sort)) return like(a, 0);
  const auto places = static_cast<int>(count->least);
  return places == 0 ? a : concat(extract(a, 0, a->sort - places), constant(0, places));
}

Term operator>>(Term a, Term count) {
  if (!count->is_constant) return bounded("bvlshr", a->sort, {a, count}, 0, a->most);
  if (std::cmp_greater_equal(count->least, a->sort)) return like(a, 0);
  const auto places = static_cast<int>(count->least);
  return resize(extract(a, places, a->sort - places), a->sort);
}

Term shift_signed(Term a, Term count) {
  if (!count->is_constant) return apply("bvashr", a->sort, {a, count});
  const auto places = static_cast<int>(std::min<uint64_t>(count->least, a->sort - 1));
  return resize(extract(a, places, a->sort - places), a->sort, true);
}

Term less_signed(Term a, Term b) {
  const uint64_t sign = uint64_t{1} << (a->sort - 1);
  return are_constant(a, b) ? truth((a->least ^ sign) < (b->least ^ sign))
                            : apply("bvslt", kBool, {a, b});
}

Term extract(Term a, int first, int width) {
  expect(first >= 0 && width > 0 && first + width <= a->sort, "a field lies within its word");
  if (width == a->sort) return a;
  const uint64_t least = a->least >> first;
  const uint64_t most = a->most >> first;
  if (least == most) return constant(least, width);
  if (a->head == "concat") {
    const Term low = a->operands[1];
    if (first + width <= low->sort) return extract(low, first, width);
    if (first >= low->sort) return extract(a->operands[0], first - low->sort, width);
    return concat(extract(a->operands[0], 0, first + width - low->sort),
                  extract(low, first, low->sort - first));
  }
  if (a->head.starts_with("(_ extract")) {
    return extract(a->operands[0], first + first_bit(a), width);
  }
  return bounded(fmt::format("(_ extract {} {})", first + width - 1, first), width, {a}, least,
                 most);
}

Term concat(Term high, Term low) {
  const int width = high->sort + low->sort;
  if (high->is_constant && low->is_constant)
    return constant((high->least << low->sort) | low->least, width);
  if (high->head.starts_with("(_ extract") && high->operands[0]->sort == width &&
      high == extract(high->operands[0], low->sort, high->sort) &&
      low == extract(high->operands[0], 0, low->sort)) {
    return high->operands[0];
  }
  return bounded("concat", width, {high, low}, (high->least << low->sort) | low->least,
                 (high->most << low->sort) | low->most);
}

Term resize(Term a, int width, bool is_signed) {
  if (width <= a->sort) return extract(a, 0, width);
  const Term zeros = constant(0, width - a->sort);
  return concat(is_signed ? choose(top_bit(a), ~zeros, zeros) : zeros, a);
}

Term leading_zeros(Term a) {
  const int fewest = std::bit_width(a->least);
  Term count = like(a, a->sort - fewest);
  for (int bit = fewest; std::cmp_less(bit, std::bit_width(a->most)); ++bit) {
    count = choose(is(extract(a, bit, 1), 1), like(a, a->sort - 1 - bit), count);
  }
  return count;
}

Term count_ones(Term a) {
  if (a->sort == 1) return a;
  const int half = a->sort / 2;
  const int width = std::bit_width(static_cast<unsigned>(a->sort));
  return resize(resize(count_ones(extract(a, 0, half)), width) +
                    resize(count_ones(extract(a, half, a->sort - half)), width),
                a->sort);
}

}  // namespace samebits::smt
