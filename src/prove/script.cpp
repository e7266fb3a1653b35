// Writes terms as SMT-LIB.

#include <fmt/core.h>

#include <map>

#include "prove/smt.h"

namespace samebits::smt {
namespace {

/// z3's own choice takes several times as long where functions and bit vectors mix.
constexpr std::string_view kAsCircuit =
    "(then simplify fpa2bv simplify\n"
    "  (using-params ackermannize_bv :div0_ackermann_limit 1000000) simplify bit-blast sat)";

std::string sort_name(int sort) {
  if (sort <= 0) return sort == kBool ? "Bool" : "Int";
  return fmt::format("(_ BitVec {})", sort);
}

std::string name_of(Term term) {
  return term->operands.empty() ? term->head : fmt::format("t{}", term->number);
}

std::string declaration(Term term, Abstraction abstraction) {
  const bool is_defined = !term->definition.empty() && (term->abstraction & abstraction) == 0;
  std::string parameters;
  for (size_t i = 0; i < term->operands.size(); ++i) {
    const std::string sort = sort_name(term->operands[i]->sort);
    parameters += (i == 0 ? "" : " ") + (is_defined ? fmt::format("(x{} {})", i, sort) : sort);
  }
  std::string text =
      fmt::format("({}-fun {} ({}) {}{})\n", is_defined ? "define" : "declare", term->head,
                  parameters, sort_name(term->sort), is_defined ? "\n  " + term->definition : "");
  const bool is_integer = term->sort == kInteger;
  if (term->operands.empty() && (is_integer || term->most - term->least != mask_of(term->sort))) {
    text += fmt::format("(assert (and ({0} {1} {2}) ({0} {2} {3})))\n", is_integer ? "<=" : "bvule",
                        like(term, term->least)->head, term->head, like(term, term->most)->head);
  }
  return text;
}

}  // namespace

std::string script(Term assertion, Abstraction abstraction,
                   std::span<const std::pair<std::string, Term>> shown) {
  std::string text;
  for (const auto& [name, term] : shown) {
    if (name == term->head) continue;
    text += fmt::format("(declare-fun {} () {})\n", name, sort_name(term->sort));
    assertion = assertion & equal(apply(name, term->sort, {}), term);
  }
  std::vector<Term> roots{assertion};
  for (const auto& each : shown) roots.push_back(each.second);
  std::map<std::string, std::string> declarations;
  std::string body;
  size_t depth = 0;
  bool has_integers = false;
  for (const Term term : cone_of(roots)) {
    if (term->is_declared && !declarations.contains(term->head))
      declarations[term->head] = declaration(term, abstraction);
    has_integers |= term->sort == kInteger;
    if (term->operands.empty()) continue;
    body += fmt::format("(let (({} ({}", name_of(term), term->head);
    for (const Term operand : term->operands) body += ' ' + name_of(operand);
    body += ")))\n";
    ++depth;
  }
  for (const auto& each : declarations) text += each.second;
  return fmt::format("{}(assert\n{}{}{})\n(check-sat-using {})\n", text, body, name_of(assertion),
                     std::string(depth, ')'), has_integers ? "smt" : kAsCircuit);
}

}  // namespace samebits::smt
