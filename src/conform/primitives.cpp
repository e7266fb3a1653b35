// The references follow docs/numerics.md in the plainest way, one element at a time.

#include <samebits/bits.h>
#include <samebits/ops.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <type_traits>

#include "base/error.h"
#include "conform/registry.h"

namespace samebits::conformance {
namespace {

using F = const Format&;
using Real = long double;
using Arrays = std::span<const Array>;
using Columns = std::span<const Column>;

/// Applies a function of a Format and some elements. A result of type bool is a bool.
template <auto kFunction>
Column each(Columns operands) {
  const Format format(operands.back().dtype);
  std::array<const Bits*, 4> in{};
  for (size_t i = 0; i < operands.size(); ++i) in.at(i) = operands[i].elements.data();
  const auto at = [&](size_t i) {
    using Function = decltype(kFunction);
    if constexpr (std::is_invocable_v<Function, F, Bits>) {
      return kFunction(format, in[0][i]);
    } else if constexpr (std::is_invocable_v<Function, F, Bits, Bits>) {
      return kFunction(format, in[0][i], in[1][i]);
    } else if constexpr (std::is_invocable_v<Function, F, Bits, Bits, Bits>) {
      return kFunction(format, in[0][i], in[1][i], in[2][i]);
    } else {
      return kFunction(format, in[0][i], in[1][i], in[2][i], in[3][i]);
    }
  };
  Column result{std::is_same_v<decltype(at(0)), bool> ? DType::bool_ : format.dtype,
                std::vector<Bits>(operands[0].elements.size())};
  for (size_t i = 0; i < result.elements.size(); ++i) result.elements[i] = at(i) & format.mask;
  return result;
}

template <auto kFunction>
Array unary(Arrays x) {
  return kFunction(x[0]);
}
template <auto kFunction>
Array binary(Arrays x) {
  return kFunction(x[0], x[1]);
}
template <auto kFunction>
Array ternary(Arrays x) {
  return kFunction(x[0], x[1], x[2]);
}

// Bits.

Bits both(F, Bits a, Bits b) { return a & b; }
Bits either(F, Bits a, Bits b) { return a | b; }
Bits only_one(F, Bits a, Bits b) { return a ^ b; }
Bits inverted(F, Bits a) { return ~a; }
Bits raised(F, Bits a, Bits count) { return count < 64 ? a << count : 0; }
Bits lowered(F, Bits a, Bits count) { return count < 64 ? a >> count : 0; }
Bits shifted_right(F f, Bits a, Bits count) {
  return f.sign == 0 ? lowered(f, a, count) : f.integer(a) >> std::min<Bits>(count, 63);
}
Bits rotated_left(F f, Bits a, Bits count) {
  return raised(f, a, count % f.width) | lowered(f, a, f.width - (count % f.width));
}
Bits rotated_right(F f, Bits a, Bits count) { return rotated_left(f, a, -count); }
Bits ones_in(F, Bits a) { return std::popcount(a); }
Bits leading_zeros(F f, Bits a) { return f.width - std::bit_width(a); }
Bits trailing_zeros(F f, Bits a) { return std::min(std::countr_zero(a), f.width); }
Bits reversed(F f, Bits a) {
  Bits result = 0;
  for (int bit = 0; bit < f.width; ++bit) result = (result << 1) | (a >> bit & 1);
  return result;
}
Bits extracted(F f, Bits a, Bits offset, Bits width) {
  return lowered(f, a, offset) & (raised(f, 1, width) - 1);
}
Bits inserted(F f, Bits a, Bits value, Bits offset, Bits width) {
  const Bits field = raised(f, raised(f, 1, width) - 1, offset);
  return (a & ~field) | (raised(f, value, offset) & field);
}

// Arithmetic. A double has over twice the bits of each narrower float, so rounding its sum,
// product, quotient or root again gives what rounding once would.

double value(F f, Bits a) { return static_cast<double>(f.real(a)); }

template <typename Operator>
Bits arithmetic(F f, Bits a, Bits b) {
  return is_float(f.dtype) ? f.bits(Operator()(value(f, a), value(f, b))) : Operator()(a, b);
}
Bits ratio(F f, Bits a, Bits b) { return f.bits(value(f, a) / value(f, b)); }
Bits root(F f, Bits a) { return f.bits(std::sqrt(value(f, a))); }

Bits fused(F f, Bits a, Bits b, Bits c) {
  const double term = value(f, c);
  const double sum = std::fma(value(f, a), value(f, b), term);
  if (f.dtype == DType::float64 || !std::isfinite(sum)) return f.bits(sum);
  // The product is exact. What the sum lost decides a tie, from below the double's last place.
  const double product = value(f, a) * value(f, b);
  const double lost = (product - (sum - (sum - product))) + (term - (sum - product));
  return f.bits(lost == 0 ? sum : std::nextafter(Real{sum}, Real{lost} * INFINITY));
}

Bits quotient(F f, Bits a, Bits b) {
  if (b == 0) return 0;
  if (f.sign == 0) return a / b;
  const int64_t x = f.integer(a);
  const int64_t y = f.integer(b);
  if (y == -1) return -a;
  return (x / y) - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
}
Bits modulus(F f, Bits a, Bits b) { return b == 0 ? 0 : a - (quotient(f, a, b) * b); }

template <typename Relation>
bool compared(F f, Bits a, Bits b) {
  if (is_float(f.dtype)) return Relation()(f.real(a), f.real(b));
  return Relation()(a ^ f.sign, b ^ f.sign);
}

template <bool kIsMaximum>
Bits extreme(F f, Bits a, Bits b) {
  if (!compared<std::equal_to<>>(f, a, a) || !compared<std::equal_to<>>(f, b, b))
    return f.bits(NAN);
  // Of equal values only the zeros have different bits, and -0 is the lesser.
  const bool is_less = compared<std::equal_to<>>(f, a, b) ? a > b : compared<std::less<>>(f, a, b);
  return is_less == kIsMaximum ? b : a;
}
Bits clamped(F f, Bits a, Bits low, Bits high) {
  return extreme<false>(f, extreme<true>(f, a, low), high);
}
Bits negated(F f, Bits a) { return is_float(f.dtype) ? a ^ f.sign : -a; }
Bits magnitude(F f, Bits a) { return (a & f.sign) != 0 ? negated(f, a) : a; }
Bits floored(F f, Bits a) { return f.bits(std::floor(value(f, a))); }
Bits ceiled(F f, Bits a) { return f.bits(std::ceil(value(f, a))); }
Bits truncated(F f, Bits a) { return f.bits(std::trunc(value(f, a))); }
Bits rounded(F f, Bits a) { return f.bits(std::rint(value(f, a))); }
Bits selected(F, Bits p, Bits a, Bits b) { return p != 0 ? a : b; }
Bits neighbour(F f, Bits a, Bits toward) {
  if (compared<std::equal_to<>>(f, a, toward)) return toward;
  if (std::isnan(f.real(a)) || std::isnan(f.real(toward))) return f.bits(NAN);
  if (f.real(a) == 0) return (toward & f.sign) + 1;
  return (f.real(toward) > f.real(a)) == (f.real(a) > 0) ? a + 1 : a - 1;
}
bool is_zero(F, Bits a) { return a == 0; }

// Casts.

template <DType kTo>
Primitive cast() {
  const auto reference = [](Columns operands) {
    const Format from(operands[0].dtype);
    const Format to(kTo);
    Column result{kTo, operands[0].elements};
    for (Bits& element : result.elements) {
      const bool wraps = is_integer(kTo) && is_integer(from.dtype);
      element = wraps ? from.integer(element) & to.mask : to.bits(from.real(element));
    }
    return result;
  };
  return {"to_" + std::string(name_of(kTo)), "a", kEveryType & ~type_bit(kTo),
          [](Arrays x) { return astype(x[0], kTo); }, reference};
}

/// The dtype with which `bitcast` pairs this one.
DType partner_of(DType dtype) {
  using enum DType;
  for (const auto& [one, other] :
       {std::pair(int8, uint8), std::pair(float16, uint16), std::pair(bfloat16, int16),
        std::pair(float32, uint32), std::pair(float64, uint64)}) {
    if (dtype == one || dtype == other) return dtype == one ? other : one;
  }
  return dtype == int32 ? float32 : uint64;
}

std::vector<Primitive> make_basic_primitives() {
  using enum DType;
  return {
      {"and", "ab", kLogic, binary<bitwise_and>, each<both>},
      {"or", "ab", kLogic, binary<bitwise_or>, each<either>},
      {"xor", "ab", kLogic, binary<bitwise_xor>, each<only_one>},
      {"not", "a", kLogic, unary<bitwise_invert>, each<inverted>},
      {"shl", "ab", kIntegers, binary<bitwise_left_shift>, each<raised>},
      {"shr", "ab", kIntegers, binary<bitwise_right_shift>, each<shifted_right>},
      {"rotl", "ab", kIntegers, binary<bits::rotl>, each<rotated_left>},
      {"rotr", "ab", kIntegers, binary<bits::rotr>, each<rotated_right>},
      {"popcount", "a", kIntegers, unary<bits::popcount>, each<ones_in>},
      {"clz", "a", kIntegers, unary<bits::clz>, each<leading_zeros>},
      {"ctz", "a", kIntegers, unary<bits::ctz>, each<trailing_zeros>},
      {"reverse", "a", kIntegers, unary<bits::reverse>, each<reversed>},
      {"extract", "abc", kIntegers, ternary<bits::extract>, each<extracted>},
      {"insert", "abcd", kIntegers, [](Arrays x) { return bits::insert(x[0], x[1], x[2], x[3]); },
       each<inserted>},
      {"add", "ab", kNumbers, binary<add>, each<arithmetic<std::plus<>>>},
      {"sub", "ab", kNumbers, binary<subtract>, each<arithmetic<std::minus<>>>},
      {"mul", "ab", kNumbers, binary<multiply>, each<arithmetic<std::multiplies<>>>},
      {"div", "ab", kIntegers, binary<floor_divide>, each<quotient>},
      {"mod", "ab", kIntegers, binary<remainder>, each<modulus>},
      {"min", "ab", kNumbers, binary<minimum>, each<extreme<false>>},
      {"max", "ab", kNumbers, binary<maximum>, each<extreme<true>>},
      {"clamp", "abc", kNumbers, ternary<clip>, each<clamped>},
      {"abs", "a", kNumbers, unary<abs>, each<magnitude>},
      {"negate", "a", kNumbers, unary<negative>, each<negated>},
      {"eq", "ab", kEveryType, binary<equal>, each<compared<std::equal_to<>>>},
      {"ne", "ab", kEveryType, binary<not_equal>, each<compared<std::not_equal_to<>>>},
      {"lt", "ab", kNumbers, binary<less>, each<compared<std::less<>>>},
      {"le", "ab", kNumbers, binary<less_equal>, each<compared<std::less_equal<>>>},
      {"gt", "ab", kNumbers, binary<greater>, each<compared<std::greater<>>>},
      {"ge", "ab", kNumbers, binary<greater_equal>, each<compared<std::greater_equal<>>>},
      {"select", "pab", kEveryType, ternary<where>, each<selected>},
      {"logical_not", "a", kLogic, unary<logical_not>, each<is_zero>},
      {"divide", "ab", kFloats, binary<divide>, each<ratio>},
      {"fma", "abc", kFloats, ternary<fma>, each<fused>},
      {"sqrt", "a", kFloats, unary<sqrt>, each<root>},
      {"floor", "a", kFloats, unary<floor>, each<floored>},
      {"ceil", "a", kFloats, unary<ceil>, each<ceiled>},
      {"trunc", "a", kFloats, unary<trunc>, each<truncated>},
      {"round", "a", kFloats, unary<round>, each<rounded>},
      {"exp", "a", kFloats, unary<exp>},
      {"log", "a", kFloats, unary<log>},
      {"sin", "a", kFloats, unary<sin>},
      {"cos", "a", kFloats, unary<cos>},
      {"tanh", "a", kFloats, unary<tanh>},
      {"erf", "a", kFloats, unary<erf>},
      {"pow", "ab", kFloats, binary<pow>},
      {"bitcast", "a", kNumbers, [](Arrays x) { return bitcast(x[0], partner_of(x[0].dtype())); },
       [](Columns x) { return Column{partner_of(x[0].dtype), x[0].elements}; }},
      cast<bool_>(),
      cast<int8>(),
      cast<int16>(),
      cast<int32>(),
      cast<int64>(),
      cast<uint8>(),
      cast<uint16>(),
      cast<uint32>(),
      cast<uint64>(),
      cast<float16>(),
      cast<bfloat16>(),
      cast<float32>(),
      cast<float64>(),
  };
}

// A Column is real. So a and b are the parts of a complex operand, c and d those of a second one,
// and p chooses the part of the result.

constexpr Types kParts = types_from(DType::float32, DType::float64);

Array chosen_part(const Array& p, const Array& z) { return where(p, real(z), imag(z)); }

template <Array (*kFunction)(const Array&)>
Primitive of_complex(const std::string& name) {
  return {"complex_" + name, "pab", kParts,
          [](Arrays x) { return chosen_part(x[0], kFunction(make_complex(x[1], x[2]))); }};
}

template <Array (*kFunction)(const Operand&, const Operand&)>
Primitive of_two_complex(const std::string& name) {
  return {"complex_" + name, "pabcd", kParts, [](Arrays x) {
            return chosen_part(x[0], kFunction(make_complex(x[1], x[2]), make_complex(x[3], x[4])));
          }};
}

std::vector<Primitive> make_primitives() {
  std::vector<Primitive> all = basic_primitives();
  const std::vector<Primitive> composed = {
      {"nextafter", "ab", kFloats, binary<nextafter>, each<neighbour>},
      {"expm1", "a", kFloats, unary<expm1>},
      {"log1p", "a", kFloats, unary<log1p>},
      {"log2", "a", kFloats, unary<log2>},
      {"log10", "a", kFloats, unary<log10>},
      {"tan", "a", kFloats, unary<tan>},
      {"asin", "a", kFloats, unary<asin>},
      {"acos", "a", kFloats, unary<acos>},
      {"atan", "a", kFloats, unary<atan>},
      {"sinh", "a", kFloats, unary<sinh>},
      {"cosh", "a", kFloats, unary<cosh>},
      {"asinh", "a", kFloats, unary<asinh>},
      {"acosh", "a", kFloats, unary<acosh>},
      {"atanh", "a", kFloats, unary<atanh>},
      {"atan2", "ab", kFloats, binary<atan2>},
      {"hypot", "ab", kFloats, binary<hypot>},
      {"logaddexp", "ab", kFloats, binary<logaddexp>},
      of_two_complex<multiply>("mul"),
      of_two_complex<divide>("divide"),
      of_two_complex<pow>("pow"),
      of_complex<sign>("sign"),
      of_complex<sqrt>("sqrt"),
      of_complex<exp>("exp"),
      of_complex<expm1>("expm1"),
      of_complex<log>("log"),
      of_complex<log1p>("log1p"),
      of_complex<log2>("log2"),
      of_complex<log10>("log10"),
      of_complex<sin>("sin"),
      of_complex<cos>("cos"),
      of_complex<tan>("tan"),
      of_complex<asin>("asin"),
      of_complex<acos>("acos"),
      of_complex<atan>("atan"),
      of_complex<sinh>("sinh"),
      of_complex<cosh>("cosh"),
      of_complex<tanh>("tanh"),
      of_complex<asinh>("asinh"),
      of_complex<acosh>("acosh"),
      of_complex<atanh>("atanh"),
  };
  all.insert(all.end(), composed.begin(), composed.end());
  return all;
}

}  // namespace

const std::vector<Primitive>& basic_primitives() {
  static const std::vector<Primitive> kPrimitives = make_basic_primitives();
  return kPrimitives;
}

const std::vector<Primitive>& primitives() {
  static const std::vector<Primitive> kPrimitives = make_primitives();
  return kPrimitives;
}

const Primitive& primitive_named(std::string_view name) {
  const auto found = std::ranges::find(primitives(), name, &Primitive::name);
  expect(found != primitives().end(), "a formula names primitives alone");
  return *found;
}

Column expected(const Primitive& primitive, Columns operands) {
  if (primitive.reference != nullptr) return primitive.reference(operands);
  std::vector<Array> arrays;
  for (const Column& operand : operands) arrays.push_back(upload(operand, Device("reference")));
  return download(primitive.build(arrays));
}

}  // namespace samebits::conformance
