#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "prove/integers.h"
#include "prove/lemmas.h"
#include "prove/meaning.h"
#include "prove/routines.h"

namespace samebits::proving {
namespace {

using namespace smt;
using Values = std::span<const Value>;
using Shown = std::vector<std::pair<std::string, Term>>;

Term pair_of(const Value& value) { return element_of(value, DType::uint64); }
Term wide(const Value& value) { return resize(value.as(Value::Type::u32), 64); }

/// Takes routines by their contracts, and also the helpers that multiply and divide.
class Helpers : public Contracts {
 public:
  using Contracts::Contracts;

  Term preconditions = truth(true);  ///< Of all the calls.
  Term facts = truth(true);          ///< What the calls give, each if all were met until then.
  int split = 16;                    ///< At which bit a short quotient is two variables.

  std::optional<Value> summary(const std::string& function, Values x) override {
    if (function == "full_product") return value_of(wide(x[0]) * wide(x[1]));
    if (function == "next_digit") {
      const Value digit = word(resize(fresh(16), 32));
      const Value rest = word(fresh(32));
      assume(
          less(x[0].term, x[2].term) & top_bit(x[2].term) & less(x[1].term, constant(1 << 16, 32)),
          divides((wide(x[0]) << constant(16, 64)) + wide(x[1]), x[2], digit, rest));
      return Value{.parts = {digit, rest}};
    }
    if (function != "short_quotient") return Contracts::summary(function, x);
    const Term high = fresh(32 - split);
    Value quotient = word(split == 0 ? high : concat(high, fresh(split)));
    assume(less(x[0].parts[1].term, x[1].term),
           divides(pair_of(x[0]), x[1], quotient, word(fresh(32))));
    return quotient;
  }

  /// No sum here passes 2^64.
  static Term divides(Term whole, const Value& divisor, const Value& quotient, const Value& rest) {
    return equal((wide(quotient) * wide(divisor)) + wide(rest), whole) &
           less(rest.term, divisor.term);
  }

 private:
  Term fresh(int width) { return variable(fmt::format("result{}", count_++), width); }

  void assume(Term precondition, Term fact) {
    preconditions = preconditions & precondition;
    facts = facts & (~preconditions | fact);
  }

  int count_ = 0;
};

/// Makes the queries about one module.
class Prelude {
 public:
  explicit Prelude(const Module& module) : module_(module) {}

  /// Against the primitive, with floats in their theory.
  [[nodiscard]] Query contract(const std::string& name, const std::string& label = "contract",
                               const std::function<Term(Term, Term)>& premise = {}) const {
    const Routine& routine = routines().at(name);
    Shown shown;
    std::vector<Value> arguments;
    for (int i = 0; i < operand_count(routine.operation); ++i) {
      const std::string letter(1, static_cast<char>('a' + i));
      arguments.push_back(value_of(
          shown.emplace_back(letter, variable(letter, std::max(sort_of(routine.source), 32)))
              .second));
    }
    const Term holds = are_alike(run(name, arguments), routine.result(arguments), routine.dtype);
    return {label, name + " gives its primitive's result.",
            (premise ? premise(shown.front().second, shown.back().second) : truth(true)) & ~holds,
            shown, kProducts};
  }

  /// The product of the significands is one symbol for the routine and for the specification, which
  /// builds the exact product as a float64 from it, and lets the theory of floats round that.
  [[nodiscard]] std::vector<Query> multiply_f32() const {
    const auto cast = [](DType to, DType from, Term x) {
      return meaning(Operation::cast, to, from, {&x, 1});
    };
    const auto is_regular = [](Term x) {
      return ~is(resize(x, 31), 0) & ~is(extract(x, 23, 8), 255);
    };
    const auto product_of = [](Term x, Term y) {
      return resize(concat(x, constant(0, 8)), 64) * resize(concat(y, constant(0, 7)), 64);
    };
    const auto is_plausible = [](Term product) {
      return is(resize(product, 15), 0) & ~less(product, like(product, uint64_t{1} << 61)) &
             less(product, like(product, uint64_t{1} << 63));
    };
    const Term a = variable("a", 32);
    const Term b = variable("b", 32);
    const Term x = cast(DType::float64, DType::float32, a);
    const Term y = cast(DType::float64, DType::float32, b);
    const Term product = product_of(concat(constant(1, 1), extract(x, 29, 23)),
                                    concat(constant(1, 1), extract(y, 29, 23)));
    const Term carry = extract(product, 62, 1);
    const Term exponent =
        extract(x, 52, 11) + extract(y, 52, 11) - constant(1023, 11) + resize(carry, 11);
    const Term exact = concat(
        extract(x ^ y, 63, 1),
        concat(exponent, choose(is(carry, 1), extract(product, 10, 52), extract(product, 9, 52))));
    const Term got = run("multiply_f32", std::array{word(a), word(b)}).as(Value::Type::u32);

    const Term m = variable("m", 24, 1 << 23);
    const Term n = variable("n", 24, 1 << 23);
    Query special = contract("multiply_f32", "special",
                             [&](Term p, Term q) { return ~(is_regular(p) & is_regular(q)); });
    special.abstraction = kNothing;
    return {integer_query("product", "A product of significands has these zeros and bounds.",
                          is_plausible(product_of(m, n)), {{"m", m}, {"n", n}}),
            {"regular",
             "multiply_f32 rounds the exact product of finite factors other than zero.",
             is_regular(a) & is_regular(b) & is_plausible(product) &
                 ~equal(got, cast(DType::float32, DType::float64, exact)),
             {{"a", a}, {"b", b}},
             kProducts},
            special};
  }

  [[nodiscard]] std::vector<Query> full_product() const {
    const Value a = word(halves("a", 16));
    const Value b = word(halves("b", 16));
    return {integer_query("contract", "full_product is the product.",
                          equal(pair_of(run("full_product", std::array{a, b})), wide(a) * wide(b)),
                          {{"a", a.term}, {"b", b.term}})};
  }

  [[nodiscard]] std::vector<Query> multiply_u64() const {
    const Term a = halves("a", 32);
    const Term b = halves("b", 32);
    return {integer_query(
        "contract", "multiply_u64 is the product.",
        equal(pair_of(run("multiply_u64", std::array{value_of(a), value_of(b)})), a * b),
        {{"a", a}, {"b", b}})};
  }

  [[nodiscard]] std::vector<Query> next_digit() const {
    const Term top = variable("top", 32);
    const Term next = resize(variable("next", 16), 32);
    const Term divisor = concat(variable("high", 16, 1 << 15), variable("low", 16));
    const Value result = run("next_digit", std::array{word(top), word(next), word(divisor)});
    const Term holds = Helpers::divides(resize(concat(top, resize(next, 16)), 64), word(divisor),
                                        result.parts[0], result.parts[1]) &
                       less(result.parts[0].term, constant(1 << 16, 32));
    return {integer_query("contract", "next_digit is the quotient and the remainder.",
                          ~less(top, divisor) | holds, {{"top", top}, {"divisor", divisor}})};
  }

  [[nodiscard]] std::vector<Query> short_quotient() const {
    std::vector<Query> queries;
    for (int bits = 1; bits <= 32; ++bits) {
      const Term a = resize(concat(variable("a_high", bits), variable("a_low", 32)), 64);
      const Term divisor = resize(of_length("b", bits), 32);
      Helpers helpers(module_);
      const Value quotient =
          run_wgsl(module_, helpers, "short_quotient", std::array{value_of(a), word(divisor)});
      queries.push_back(quotient_query(helpers, bits, less(extract(a, 32, 32), divisor), a, divisor,
                                       quotient.as(Value::Type::u32)));
    }
    return queries;
  }

  /// A long divisor is its top 32 bits, by which the routine divides, and the rest.
  [[nodiscard]] std::vector<Query> divide_u64() const {
    std::vector<Query> queries{
        contract("divide_u64", "by-zero", [](Term, Term b) { return is(b, 0); })};
    for (int bits = 32; bits <= 64; ++bits) {
      const Term a = halves("a", 32);
      const Term b =
          resize(bits == 32 ? variable("b_top", 32, 1)
                            : concat(of_length("b_top", 32), variable("b_rest", bits - 32)),
                 64);
      Helpers helpers(module_);
      helpers.split = std::max(bits - 33, 0);
      const Value quotient =
          run_wgsl(module_, helpers, "divide_u64", std::array{value_of(a), value_of(b)});
      queries.push_back(quotient_query(helpers, bits, truth(true), a, b, pair_of(quotient)));
    }
    return queries;
  }

 private:
  [[nodiscard]] Value run(const std::string& function, Values arguments) const {
    Helpers helpers(module_);
    return run_wgsl(module_, helpers, function, arguments);
  }

  static Term are_alike(const Value& got, const Value& wanted, DType dtype) {
    const DType held = dtype == DType::bool_ || size_of(dtype) == 8 ? dtype : DType::uint32;
    const Term x = element_of(got, held);
    const Term y = element_of(wanted, held);
    return dtype == DType::float32 ? equal(x, y) | (is_nan(x, dtype) & is_nan(y, dtype))
                                   : equal(x, y);
  }

  static Term halves(const std::string& name, int width) {
    return concat(variable(name + "_high", width), variable(name + "_low", width));
  }

  static Term of_length(const std::string& name, int bits) {
    return variable(name, bits, uint64_t{1} << (bits - 1));
  }

  static Query integer_query(std::string name, std::string claim, Term holds, Shown shown) {
    Integers integers;
    for (auto& each : shown) each = {"value_of_" + each.first, integers.of(each.second)};
    const Term violation = integers.of(~holds);
    return {std::move(name), std::move(claim), integers.definitions() & violation, shown};
  }

  static Query quotient_query(const Helpers& helpers, int bits, Term premise, Term a, Term b,
                              Term quotient) {
    Integers integers;
    const Term rest = integers.of(a) - expanded(integers.of(quotient), integers.of(b));
    const Term violation = integers.of(premise & helpers.facts) &
                           ~(integers.of(helpers.preconditions) & at_most(number(0), rest) &
                             less(rest, integers.of(b)));
    return {fmt::format("{}-bits", bits),
            "The routine gives the quotient, for divisors of this length.",
            integers.definitions() & violation,
            {{"dividend", integers.of(a)}, {"divisor", integers.of(b)}}};
  }

  const Module& module_;
};

}  // namespace

std::vector<Lemma> prelude_lemmas(const Module& module) {
  const Prelude prelude(module);
  std::vector<Lemma> lemmas{
      {"prelude/add_f32", [=] { return std::vector{prelude.contract("add_f32")}; }, true},
      {"prelude/multiply_f32", [=] { return prelude.multiply_f32(); }, true},
      {"prelude/full_product", [=] { return prelude.full_product(); }},
      {"prelude/multiply_u64", [=] { return prelude.multiply_u64(); }},
      {"prelude/next_digit", [=] { return prelude.next_digit(); }},
      {"prelude/short_quotient", [=] { return prelude.short_quotient(); }},
      {"prelude/divide_u64", [=] { return prelude.divide_u64(); }}};
  const std::set<std::string> only_tested{"fma_f32", "divide_f32", "sqrt_f32"};
  for (const auto& each : routines()) {
    const std::string& name = each.first;
    if (only_tested.contains(name) ||
        std::ranges::count(lemmas, "prelude/" + name, &Lemma::name) != 0)
      continue;
    lemmas.push_back({"prelude/" + name, [=] { return std::vector{prelude.contract(name)}; }});
  }
  return lemmas;
}

}  // namespace samebits::proving
