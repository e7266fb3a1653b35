#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "conform/registry.h"

namespace samebits::conformance {
namespace {

using enum Domain;
using Names = std::initializer_list<const char*>;

constexpr Types kFloat32 = type_bit(DType::float32);
constexpr Types kHalves = types_from(DType::float16, DType::bfloat16);

class Table {
 public:
  std::vector<Law> laws;
  bool is_true = true;

  /// Declares the law for each of the operations, for which $ stands in the formula.
  void add(const char* kind, Names operations, std::string_view formula, Types types,
           Domain domain = any) {
    for (const std::string operation : operations) {
      std::string text;
      for (const char letter : formula) text += letter == '$' ? operation : std::string(1, letter);
      const std::string stem = fmt::format("{}{}", is_true ? "" : "not-", kind);
      const int count = ++counts_[{operation, stem}];
      laws.push_back({operation, stem, count == 1 ? stem : fmt::format("{}-{}", stem, count), text,
                      types & primitive_named(operation).types, domain, is_true});
    }
  }

  void identity(const char* operation, const char* element, Types types, Domain domain = numbers) {
    add("left-identity", {operation}, fmt::format("$({}, a) = a", element), types, domain);
    add("right-identity", {operation}, fmt::format("$(a, {}) = a", element), types, domain);
  }

  void absorbing(const char* operation, const char* element, Types types, Domain domain = any) {
    add("left-absorbing", {operation}, fmt::format("$({0}, a) = {0}", element), types, domain);
    add("right-absorbing", {operation}, fmt::format("$(a, {0}) = {0}", element), types, domain);
  }

  /// The formula has {0} for the other operation.
  void pairs(const char* kind, std::initializer_list<std::pair<const char*, const char*>> pairs,
             const char* formula, Types types, Domain domain = any) {
    for (const auto& [operation, other] : pairs) {
      add(kind, {operation}, fmt::format(fmt::runtime(formula), other), types, domain);
    }
  }

 private:
  std::map<std::pair<std::string, std::string>, int> counts_;
};

constexpr const char* kCommutes = "$(a, b) = $(b, a)";
constexpr const char* kAssociates = "$($(a, b), c) = $(a, $(b, c))";
constexpr const char* kDistributes = "$(a, {0}(b, c)) = {0}($(a, b), $(a, c))";
constexpr const char* kKeepsOrder = "le($(min(a, b), c), $(max(a, b), c)) = true";
constexpr const char* kOneOfThree =
    "select($(a, b), not(or(eq(a, b), $(b, a))), xor(eq(a, b), $(b, a))) = true";

void add_special_elements(Table& table) {
  table.identity("and", "ones", kLogic);
  table.identity("or", "0", kLogic);
  table.identity("xor", "0", kLogic);
  table.identity("add", "-0", kNumbers);
  table.identity("mul", "1", kNumbers);
  table.identity("min", "most", kNumbers);
  table.identity("max", "least", kNumbers);
  table.add("right-identity", {"sub", "shl", "shr", "rotl", "rotr"}, "$(a, 0) = a", kNumbers,
            numbers);
  table.add("right-identity", {"rotl", "rotr"}, "$(a, width) = a", kIntegers);
  table.add("right-identity", {"div", "divide"}, "$(a, 1) = a", kNumbers, numbers);
  table.add("right-identity", {"extract"}, "$(a, 0, width) = a", kIntegers);
  table.add("right-identity", {"insert"}, "$(a, b, c, 0) = a", kIntegers);
  table.add("left-identity", {"insert"}, "$(a, b, 0, width) = b", kIntegers);
  table.add("right-identity", {"clamp"}, "$(a, least, most) = a", kNumbers, numbers);
  table.add("right-identity", {"fma"}, "$(a, 1, -0) = a", kFloats, numbers);
  table.add("left-identity", {"select"}, "$(true, a, b) = a", kEveryType);
  table.add("right-identity", {"select"}, "$(false, a, b) = b", kEveryType);

  table.absorbing("and", "0", kLogic);
  table.absorbing("or", "ones", kLogic);
  for (const char* operation : {"mul", "div", "mod"}) table.absorbing(operation, "0", kIntegers);
  table.absorbing("min", "least", kNumbers, numbers);
  table.absorbing("max", "most", kNumbers, numbers);
  for (const char* operation : {"add", "sub", "mul", "divide", "min", "max"}) {
    table.absorbing(operation, "nan", kFloats);
  }
  table.add("left-absorbing", {"shl", "shr", "rotl", "rotr"}, "$(0, a) = 0", kIntegers);
  table.add("left-absorbing", {"rotl", "rotr"}, "$(ones, a) = ones", kIntegers);
  table.add("left-absorbing", {"shr"}, "$(ones, a) = ones", kSigned);
  table.add("right-absorbing", {"shl", "shr"}, "$(a, width) = 0", kUnsigned);
  table.add("right-absorbing", {"extract"}, "$(a, b, 0) = 0", kIntegers);
}

void add_inverses(Table& table) {
  table.add("self-inverse", {"xor", "sub", "mod"}, "$(a, a) = 0", kEveryType, finite);
  table.add("idempotent", {"and", "or", "min", "max"}, "$(a, a) = a", kEveryType, numbers);
  table.add("idempotent", {"abs", "floor", "ceil", "trunc", "round"}, "$($(a)) = $(a)", kNumbers);
  table.add("idempotent", {"mod"}, "$($(a, b), b) = $(a, b)", kIntegers);
  table.add("idempotent", {"clamp"}, "$($(a, b, c), b, c) = $(a, b, c)", kNumbers);
  table.add("idempotent", {"select"}, "$(p, a, a) = a", kEveryType);
  table.add("involution", {"not", "negate", "reverse"}, "$($(a)) = a", kEveryType);
  table.add("involution", {"logical_not"}, "$($(a)) = a", kBool);
  table.add("involution", {"bitcast"}, "$($(a)) = a", kFloats);
  table.pairs("inverse-of",
              {{"add", "sub"}, {"sub", "add"}, {"xor", "xor"}, {"rotl", "rotr"}, {"rotr", "rotl"}},
              "$({0}(a, b), b) = a", kIntegers);
  table.add("inverse-of", {"negate"}, "add(a, $(a)) = 0", kNumbers, finite);
  table.add("inverse-of", {"div"}, "add(mul($(a, b), b), mod(a, b)) = a", kIntegers, nonzero);
  table.add("inverse-of", {"insert"}, "$(a, extract(a, b, c), b, c) = a", kIntegers);
  using enum DType;
  for (const auto& [narrow, wide] :
       {std::pair(bool_, uint8), std::pair(int8, bfloat16), std::pair(uint8, float16),
        std::pair(int16, float32), std::pair(uint16, int32), std::pair(int32, int64),
        std::pair(uint32, float64), std::pair(int64, uint64), std::pair(float16, float32),
        std::pair(bfloat16, float32), std::pair(float32, float64)}) {
    const std::string name = fmt::format("to_{}", name_of(narrow));
    const std::string formula = fmt::format("$(to_{}(a)) = a", name_of(wide));
    table.add("inverse-of", {name.c_str()}, formula, 0, numbers);
    table.laws.back().types = type_bit(narrow);
  }
}

void add_pairs(Table& table) {
  table.pairs("de-morgan", {{"and", "or"}, {"or", "and"}, {"min", "max"}, {"max", "min"}},
              "not($(a, b)) = {0}(not(a), not(b))", kLogic);
  table.pairs("de-morgan", {{"min", "max"}, {"max", "min"}},
              "negate($(a, b)) = {0}(negate(a), negate(b))", kFloats, numbers);
  table.add("de-morgan", {"logical_not"}, "$(or(a, b)) = and($(a), $(b))", kLogic);
  table.add("de-morgan", {"floor"}, "negate($(a)) = ceil(negate(a))", kFloats, numbers);
  table.pairs("distributive",
              {{"and", "or"}, {"or", "and"}, {"and", "xor"}, {"mul", "add"}, {"mul", "sub"}},
              kDistributes, kIntegers);
  table.pairs("distributive", {{"min", "max"}, {"max", "min"}}, kDistributes, kNumbers);
  table.pairs("distributive", {{"shl", "add"}, {"shr", "and"}, {"rotl", "xor"}, {"rotr", "or"}},
              "$({0}(a, b), c) = {0}($(a, c), $(b, c))", kIntegers);
  table.add("distributive", {"reverse"}, "$(and(a, b)) = and($(a), $(b))", kIntegers);
  table.add("distributive", {"abs"}, "$(mul(a, b)) = mul($(a), $(b))", kFloats);
  table.add("distributive", {"select"}, "negate($(p, a, b)) = $(p, negate(a), negate(b))",
            kNumbers);
  table.pairs("lattice-absorption", {{"and", "or"}, {"or", "and"}, {"min", "max"}, {"max", "min"}},
              "$(a, {0}(a, b)) = a", kEveryType, numbers);
  table.add("complement", {"and"}, "$(a, not(a)) = 0", kLogic);
  table.add("complement", {"or", "xor", "add"}, "$(a, not(a)) = ones", kLogic);
  table.add("complement", {"popcount"}, "add($(a), $(not(a))) = width", kIntegers);
  table.add("complement", {"ne"}, "$(a, b) = not(eq(a, b))", kEveryType);
  table.pairs("complement", {{"ge", "lt"}, {"gt", "le"}}, "$(a, b) = not({0}(a, b))", kNumbers,
              numbers);
  table.add("complement", {"select"}, "$(not(p), a, b) = $(p, b, a)", kEveryType);
  table.add("mirror", {"ctz"}, "$(a) = clz(reverse(a))", kIntegers);
  table.pairs("mirror", {{"lt", "gt"}, {"le", "ge"}}, "$(a, b) = {0}(b, a)", kNumbers);
}

void add_orders(Table& table) {
  table.add("monotone", {"min", "max", "shr"}, kKeepsOrder, kNumbers, numbers);
  table.add("monotone", {"add", "sub"}, kKeepsOrder, kFloats, finite);
  table.add("monotone", {"div"}, kKeepsOrder, kUnsigned);
  table.add("monotone",
            {"floor", "ceil", "trunc", "round", "to_int8", "to_int32", "to_uint64", "to_float16",
             "to_bfloat16", "to_float32"},
            "le($(min(a, b)), $(max(a, b))) = true", kFloats, numbers);
  table.add("monotone", {"sqrt"}, "le($(min(abs(a), abs(b))), $(abs(a))) = true", kFloats, numbers);
  table.add("monotone", {"clz"}, "ge($(min(a, b)), $(max(a, b))) = true", kUnsigned);
  table.add("bounded", {"popcount", "clz", "ctz"}, "clamp($(a), 0, width) = $(a)", kIntegers);
  table.add("bounded", {"min"}, "le($(a, b), a) = true", kNumbers, numbers);
  table.add("bounded", {"max"}, "ge($(a, b), a) = true", kNumbers, numbers);
  table.add("bounded", {"and", "shr", "div"}, "le($(a, b), a) = true", kUnsigned);
  table.add("bounded", {"or"}, "ge($(a, b), a) = true", kUnsigned);
  table.add("bounded", {"mod"}, "lt($(a, b), b) = true", kUnsigned, nonzero);
  table.add("bounded", {"clamp"}, "le($(a, b, c), c) = true", kNumbers, numbers);
  table.add("bounded", {"abs", "exp"}, "ge($(a), 0) = true", kFloats, numbers);
  table.add("bounded", {"floor"}, "le($(a), a) = true", kFloats, numbers);
  table.add("bounded", {"ceil"}, "ge($(a), a) = true", kFloats, numbers);
  table.add("bounded", {"sin", "cos", "tanh", "erf"}, "le(abs($(a)), 1) = true", kFloats, finite);
  table.add("trichotomy", {"lt", "gt"}, kOneOfThree, kNumbers, numbers);
}

void add_symmetries(Table& table) {
  table.add("odd", {"sin", "tan", "atan", "sinh", "tanh", "asinh", "erf"},
            "$(negate(a)) = negate($(a))", kFloats, finite);
  table.add("odd", {"atan2"}, "$(negate(a), b) = negate($(a, b))", kFloats, numbers);
  table.add("even", {"cos", "cosh"}, "$(negate(a)) = $(a)", kFloats);
  table.add("commutative", {"hypot", "logaddexp"}, kCommutes, kFloats);
  table.add("bounded", {"hypot", "logaddexp"}, "ge($(a, b), a) = true", kFloats, numbers);
  table.add("bounded", {"cosh"}, "ge($(a), 1) = true", kFloats, numbers);
  table.add("inverse-of", {"nextafter"}, "$($(a, most), least) = a", kFloats, nonzero);
}

/// A suite that cannot refute these would pass anything.
void add_false_laws(Table& table) {
  table.is_true = false;
  table.add("associative", {"add", "mul"}, kAssociates, kFloats, finite);
  table.add("associative", {"sub"}, kAssociates, kIntegers);
  table.add("commutative", {"sub", "shl", "lt"}, kCommutes, kNumbers);
  table.pairs("distributive", {{"mul", "add"}}, kDistributes, kFloats, finite);
  table.add("right-identity", {"add"}, "$(a, 0) = a", kFloats, finite);
  table.add("right-absorbing", {"mul"}, "$(a, 0) = 0", kFloats, finite);
  table.add("self-inverse", {"sub"}, "$(a, a) = 0", kFloats, numbers);
  table.add("inverse-of", {"divide"}, "$(mul(a, b), b) = a", kFloats, nonzero);
  table.add("inverse-of", {"shr"}, "$(shl(a, b), b) = a", kIntegers);
  table.add("inverse-of", {"to_float16"}, "to_float32($(a)) = a", kFloat32, finite);
  table.add("unfused", {"fma"}, "$(a, b, c) = add(mul(a, b), c)", kFloats, finite);
  table.add("monotone", {"add"}, kKeepsOrder, kIntegers);
  table.add("bounded", {"abs"}, "ge($(a), 0) = true", kSigned);
  table.add("trichotomy", {"lt"}, kOneOfThree, kHalves | kFloat32);
}

std::vector<Law> make_laws() {
  Table table;
  table.add("commutative", {"and", "or", "xor", "add", "mul", "min", "max", "eq", "ne"}, kCommutes,
            kEveryType);
  table.add("commutative", {"fma"}, "$(a, b, c) = $(b, a, c)", kFloats);
  table.add("associative", {"and", "or", "xor", "add", "mul"}, kAssociates, kLogic);
  table.add("associative", {"min", "max"}, kAssociates, kNumbers);
  add_special_elements(table);
  add_inverses(table);
  add_pairs(table);
  add_orders(table);
  add_symmetries(table);
  add_false_laws(table);
  return table.laws;
}

}  // namespace

const std::vector<Law>& laws() {
  static const std::vector<Law> kLaws = make_laws();
  return kLaws;
}

std::optional<Column> constant_named(std::string_view name, DType dtype) {
  if (name == "true" || name == "false") return Column{DType::bool_, {name == "true" ? 1U : 0U}};
  const Format format(dtype);
  if (name == "ones") return Column{dtype, {format.mask}};
  for (const auto& [known, real] :
       std::initializer_list<std::pair<std::string_view, long double>>{{"0", 0},
                                                                       {"-0", -0.0},
                                                                       {"1", 1},
                                                                       {"width", format.width},
                                                                       {"least", -INFINITY},
                                                                       {"most", INFINITY},
                                                                       {"nan", NAN}}) {
    if (name == known) return Column{dtype, {format.bits(real)}};
  }
  return std::nullopt;
}

}  // namespace samebits::conformance
