#include <fmt/core.h>
#include <samebits/ops.h>

#include <map>

#include "base/error.h"
#include "conform/registry.h"
#include "prove/integers.h"
#include "prove/lemmas.h"
#include "prove/meaning.h"
#include "runtime/tracing.h"

namespace samebits::proving {
namespace {

using namespace smt;
using X = const std::vector<Term>&;
using Build = std::function<Array(std::span<const Array>)>;

/// The Graph that an operation builds from single elements, as a term.
Term rewritten(const Build& build, DType dtype, X operands) {
  std::vector<Array> arguments;
  arguments.reserve(operands.size());
  for (const Term operand : operands) {
    arguments.push_back(
        zeros({}, operand->sort == kBool ? DType::bool_ : dtype, Device("reference")));
  }
  const TracedCall call([&](const std::vector<Array>& x) { return std::vector{build(x)}; },
                        arguments);
  std::vector<Array> captures;
  const TracedWork work = call.work_for(call.results(), captures);
  const Graph graph = to_graph(work.structure).graph;
  std::vector<Term> values;
  for (const samebits::Node& node : graph.nodes) {
    std::vector<Term> inputs(operand_count(node));
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = values[node.operands.at(i)];
    if (node.kind == NodeKind::input) {
      values.push_back(operands[work.inputs[node.payload].position]);
    } else if (node.kind == NodeKind::map) {
      values.push_back(meaning(node.operation, node.dtype,
                               graph.nodes[node.operands.at(inputs.size() - 1)].dtype, inputs));
    } else {
      expect(inputs.empty(), "an operation on elements builds maps and numbers");
      values.push_back(
          constant(node.kind == NodeKind::scalar ? work.scalars[node.payload] : node.payload,
                   sort_of(node.dtype)));
    }
  }
  return values[graph.outputs[0]];
}

Term bit(Term a, int position) { return extract(a, position, 1); }

/// The word whose bit i is `function(i)`.
Term from_bits(int width, const std::function<Term(int)>& function) {
  Term word = function(0);
  for (int i = 1; i < width; ++i) word = concat(function(i), word);
  return word;
}

Term reversed(Term a) {
  return from_bits(a->sort, [&](int i) { return bit(a, a->sort - 1 - i); });
}

Term rotated(const char* direction, Term a, Term count) {
  Term result = a;
  for (int places = 1; places < a->sort; ++places) {
    result =
        choose(is(apply("bvurem", a->sort, {count, like(a, a->sort)}), places),
               apply(fmt::format("(_ rotate_{} {})", direction, places), a->sort, {a}), result);
  }
  return result;
}

/// Each result in SMT-LIB's own operators at the dtype's own width, or bit by bit.
using Definition = Term (*)(bool is_signed, X);

Term is_below(bool is_signed, Term a, Term b) { return is_signed ? less_signed(a, b) : less(a, b); }
Term lesser(bool is_signed, Term a, Term b) { return choose(is_below(is_signed, b, a), b, a); }
Term greater(bool is_signed, Term a, Term b) { return choose(is_below(is_signed, a, b), b, a); }

std::map<std::string, Definition> definitions() {
  return {
      {"and", [](bool, X x) { return x[0] & x[1]; }},
      {"or", [](bool, X x) { return x[0] | x[1]; }},
      {"xor", [](bool, X x) { return x[0] ^ x[1]; }},
      {"not", [](bool, X x) { return ~x[0]; }},
      {"shl", [](bool, X x) { return x[0] << x[1]; }},
      {"shr",
       [](bool is_signed, X x) { return is_signed ? shift_signed(x[0], x[1]) : x[0] >> x[1]; }},
      {"rotl", [](bool, X x) { return rotated("left", x[0], x[1]); }},
      {"rotr", [](bool, X x) { return rotated("right", x[0], x[1]); }},
      {"popcount", [](bool, X x) { return count_ones(x[0]); }},
      {"clz", [](bool, X x) { return leading_zeros(x[0]); }},
      {"ctz", [](bool, X x) { return leading_zeros(reversed(x[0])); }},
      {"reverse", [](bool, X x) { return reversed(x[0]); }},
      {"extract",
       [](bool, X x) {
         return from_bits(x[0]->sort, [&](int i) {
           return choose(less(like(x[2], i), x[2]), bit(x[0] >> x[1], i), constant(0, 1));
         });
       }},
      {"insert",
       [](bool, X x) {
         return from_bits(x[0]->sort, [&](int i) {
           const Term place = like(x[2], i);
           return choose(at_most(x[2], place) & less(place - x[2], x[3]), bit(x[1] << x[2], i),
                         bit(x[0], i));
         });
       }},
      {"add", [](bool, X x) { return x[0] + x[1]; }},
      {"sub", [](bool, X x) { return x[0] - x[1]; }},
      {"mul", [](bool, X x) { return x[0] * x[1]; }},
      {"min", [](bool is_signed, X x) { return lesser(is_signed, x[0], x[1]); }},
      {"max", [](bool is_signed, X x) { return greater(is_signed, x[0], x[1]); }},
      {"clamp",
       [](bool is_signed, X x) { return lesser(is_signed, greater(is_signed, x[0], x[1]), x[2]); }},
      {"abs",
       [](bool is_signed, X x) {
         return choose(is_below(is_signed, x[0], like(x[0], 0)), like(x[0], 0) - x[0], x[0]);
       }},
      {"negate", [](bool, X x) { return apply("bvneg", x[0]->sort, x); }},
      {"eq", [](bool, X x) { return equal(x[0], x[1]); }},
      {"ne", [](bool, X x) { return apply("distinct", kBool, x); }},
      {"lt", [](bool is_signed, X x) { return is_below(is_signed, x[0], x[1]); }},
      {"le", [](bool is_signed, X x) { return apply(is_signed ? "bvsle" : "bvule", kBool, x); }},
      {"gt", [](bool is_signed, X x) { return apply(is_signed ? "bvsgt" : "bvugt", kBool, x); }},
      {"ge", [](bool is_signed, X x) { return apply(is_signed ? "bvsge" : "bvuge", kBool, x); }},
      {"select", [](bool, X x) { return choose(x[0], x[1], x[2]); }},
      {"logical_not", [](bool, X x) { return is(x[0], 0); }},
  };
}

std::vector<DType> integer_dtypes() { return conformance::dtypes_in(conformance::kIntegers); }

std::vector<Query> agrees(std::string_view letters, const Build& build,
                          const std::function<Term(bool, X)>& definition) {
  std::vector<Query> queries;
  for (const DType dtype : integer_dtypes()) {
    Query& query = queries.emplace_back(
        Query{std::string(name_of(dtype)), "The primitives give the defined result."});
    std::vector<Term> operands;
    for (const char letter : letters) {
      operands.push_back(
          variable({letter}, sort_of(conformance::dtype_of_variable(letter, dtype))));
      query.shown.emplace_back(std::string{letter}, operands.back());
    }
    query.violation =
        ~equal(rewritten(build, dtype, operands), definition(is_signed_integer(dtype), operands));
    query.abstraction = kNothing;
  }
  return queries;
}

/// Both at once, over the integers: a = quotient * b + rest, where the rest lies between 0 and b.
Query floors(DType dtype, bool is_a_negative, bool is_b_negative) {
  const int width = sort_of(dtype);
  const bool is_signed = is_signed_integer(dtype);
  const uint64_t most = mask_of(is_signed ? width - 1 : width);
  const auto operand = [&](const char* name, bool is_negative) {
    return is_negative ? variable(name, width, most + 1) : variable(name, width, 0, most);
  };
  const std::vector operands{operand("a", is_a_negative), operand("b", is_b_negative)};
  Integers integers;
  const auto value = [&](Term bits) {
    return is_signed ? integers.signed_of(bits) : integers.of(bits);
  };
  const auto result = [&](const char* name) {
    return value(rewritten(conformance::primitive_named(name).build, dtype, operands));
  };
  const Term a = value(operands[0]);
  const Term b = value(operands[1]);
  const Term quotient = result("div");
  const Term rest = result("mod");
  const Term is_between = is_b_negative ? less(b, rest) & at_most(rest, number(0))
                                        : at_most(number(0), rest) & less(rest, b);
  const Term overflows = is(a + number(most) + number(1), 0) & is(b + number(1), 0);
  const Term holds =
      choose(is(b, 0) | overflows, equal(quotient, choose(overflows, a, b)) & is(rest, 0),
             equal(a, expanded(quotient, b) + rest) & is_between);
  return {
      fmt::format("{}{}{}", name_of(dtype), is_a_negative ? "-a" : "", is_b_negative ? "-b" : ""),
      "Division floors, and gives 0 by 0.",
      integers.definitions() & ~holds,
      {{"dividend", a}, {"divisor", b}}};
}

std::vector<Query> division() {
  std::vector<Query> queries;
  for (const DType dtype : integer_dtypes()) {
    for (int signs = 0; signs < (is_signed_integer(dtype) ? 4 : 1); ++signs) {
      queries.push_back(floors(dtype, signs / 2 != 0, signs % 2 != 0));
    }
  }
  return queries;
}

}  // namespace

std::vector<Lemma> rewrite_lemmas() {
  std::vector<Lemma> lemmas{{"rewrite/div/mod", division, true}};
  for (const auto& each : definitions()) {
    lemmas.push_back({"rewrite/" + each.first,
                      [each] {
                        const conformance::Primitive& primitive =
                            conformance::primitive_named(each.first);
                        return agrees(primitive.operands, primitive.build, each.second);
                      },
                      each.first == "insert" || each.first.starts_with("rot")});
  }
  for (int exponent = 0; exponent <= 4; ++exponent) {
    const auto product = [=](bool, X x) {
      Term result = like(x[0], 1);
      for (int i = 0; i < exponent; ++i) result = result * x[0];
      return result;
    };
    lemmas.push_back({fmt::format("rewrite/pow/{}", exponent), [=] {
                        return agrees(
                            "a", [=](std::span<const Array> x) { return pow(x[0], exponent); },
                            product);
                      }});
  }
  return lemmas;
}

}  // namespace samebits::proving
