#include "prove/cut_points.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>

#include "base/hash.h"

namespace samebits::smt {
namespace {

/// The value of each term, by its number.
using Sample = std::vector<uint64_t>;

uint64_t arbitrary(Term term, const Sample& sample, uint64_t seed) {
  Hasher hasher;
  hasher.add(seed, std::hash<std::string>()(term->head));
  for (const Term operand : term->operands) hasher.add(sample[operand->number], hasher.value());
  const uint64_t bits = hasher.value();
  // Small numbers are the ones that pass masks and bounds.
  if (term->operands.empty()) {
    const uint64_t range = term->most - term->least;
    return term->least + (range == UINT64_MAX ? bits : (bits % (range + 1)) >> (seed % 8));
  }
  return term->abstraction == kNothing && seed % 2 == 0 ? bits & 0x03030303 : bits;
}

uint64_t evaluate(Term term, const Sample& sample, uint64_t seed) {
  if (term->is_declared) return arbitrary(term, sample, seed);
  if (term->operands.empty()) return term->least;
  const std::string_view head =
      std::string_view(term->head).substr(term->head.starts_with("bv") ? 2 : 0);
  const uint64_t a = sample[term->operands.front()->number];
  const uint64_t b = sample[term->operands.back()->number];
  const int width = term->operands.back()->sort;
  const uint64_t sign = (mask_of(width) >> 1) + 1;
  if (head == "ite") return a != 0 ? sample[term->operands[1]->number] : b;
  if (head == "concat") return (a << width) | b;
  if (head.starts_with("(_ extract")) return a >> first_bit(term);
  if (head == "ashr") return static_cast<int64_t>((a ^ sign) - sign) >> std::min<uint64_t>(b, 63);
  if (head == "shl" || head == "lshr") return b >= 64 ? 0 : (head == "shl" ? a << b : a >> b);
  if (head == "udiv") return a / b;
  for (const auto& [name, value] : std::initializer_list<std::pair<std::string_view, uint64_t>>{
           {"=", a == b},
           {"not", ~a},
           {"and", a & b},
           {"or", a | b},
           {"xor", a ^ b},
           {"add", a + b},
           {"sub", a - b},
           {"mul", a * b},
           {"ult", a < b},
           {"slt", (a ^ sign) < (b ^ sign)}}) {
    if (head == name) return value;
  }
  return 0;
}

void fill(Sample& sample, const std::vector<Term>& cone, uint64_t seed) {
  for (const Term term : cone)
    sample[term->number] = evaluate(term, sample, seed) & mask_of(term->sort);
}

/// Visits up to `count` samples of the cone in which the premise, a term of it, holds.
void for_samples(Term premise, const std::vector<Term>& cone, int count,
                 const std::function<void(const Sample&)>& visit) {
  constexpr uint64_t kTries = 4000;
  const std::vector<Term> premises = cone_of({premise});
  Sample sample(cone.back()->number + 1);
  for (uint64_t seed = 0; seed < kTries && count > 0; ++seed) {
    fill(sample, premises, seed);
    if (sample[premise->number] == 0) continue;
    --count;
    fill(sample, cone, seed);
    visit(sample);
  }
}

}  // namespace

std::vector<uint64_t> sample_of(Term premise, std::vector<Term> terms) {
  std::vector<uint64_t> values;
  terms.push_back(premise);
  for_samples(premise, cone_of(terms), 1, [&](const Sample& sample) {
    for (const Term term : terms) values.push_back(sample[term->number]);
    values.pop_back();
  });
  return values;
}

Term with_cut_points(Term premise, Term violation) {
  constexpr int kSamples = 48;
  const std::vector<Term> cone = cone_of({premise, violation});
  std::vector<Term> calls;
  std::ranges::copy_if(cone, std::back_inserter(calls),
                       [](Term term) { return term->abstraction != kNothing; });
  std::map<uint32_t, Hasher> signatures;
  for_samples(premise, cone, calls.empty() ? 0 : kSamples, [&](const Sample& sample) {
    for (const Term call : calls) {
      for (const Term operand : call->operands)
        signatures[call->number].add(sample[operand->number]);
    }
  });
  if (signatures.empty()) return premise & violation;

  std::vector<Term> rebuilt(cone.back()->number + 1);
  std::map<std::pair<std::string, size_t>, Term> firsts;
  Term differs = truth(false);
  for (const Term term : cone) {
    Node node = *term.operator->();
    for (Term& operand : node.operands) operand = rebuilt[operand->number];
    if (term->abstraction == kNothing) {
      rebuilt[term->number] = Scope::intern(std::move(node));
      continue;
    }
    const Term first =
        firsts.emplace(std::pair(term->head, signatures[term->number].value()), term).first->second;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      differs = differs | ~equal(node.operands[i], rebuilt[first->operands[i]->number]);
    }
    rebuilt[term->number] = variable(fmt::format("{}_{}", term->head, first->number), term->sort);
  }
  return premise & (differs | rebuilt[violation->number]);
}

}  // namespace samebits::smt
