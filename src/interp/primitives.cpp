#include "interp/primitives.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "interp/scalar.h"

namespace samebits::interp {
namespace {

/// Applies `Function` along a run. With `kFixedFirst`, the first operand is one element.
template <auto Function, bool kFixedFirst, typename Result, typename... Operands, size_t... I>
[[gnu::always_inline]] inline void apply(Result (* /*signature*/)(Operands...),
                                         std::index_sequence<I...> /*positions*/, void* result,
                                         std::array<const void*, 3> operands, size_t count) {
  const std::tuple typed{static_cast<const Operands*>(operands[I])...};
#pragma omp simd
  for (size_t i = 0; i < count; ++i) {
    static_cast<Result*>(result)[i] =
        Function(std::get<I>(typed)[kFixedFirst && I == 0 ? 0 : i]...);
  }
}

template <typename Result, typename... Operands>
constexpr auto positions_of(Result (* /*signature*/)(Operands...)) {
  return std::index_sequence_for<Operands...>{};
}

template <auto Function, bool kFixedFirst>
void portable_loop(void* result, const void* a, const void* b, const void* c, size_t count) {
  apply<Function, kFixedFirst>(Function, positions_of(Function), result, {a, b, c}, count);
}

#ifdef __x86_64__
template <auto Function, bool kFixedFirst>
[[gnu::target("avx2,fma"), gnu::flatten]] void avx2_loop(void* result, const void* a, const void* b,
                                                         const void* c, size_t count) {
  apply<Function, kFixedFirst>(Function, positions_of(Function), result, {a, b, c}, count);
}
#endif

template <auto Function, bool kFixedFirst = false>
MapFunction loop() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return avx2_loop<Function, kFixedFirst>;
  }
#endif
  return portable_loop<Function, kFixedFirst>;
}

/// Calls `visit` with a zero of the unsigned type of that size.
template <typename Visit>
auto with_size(size_t size, Visit visit) {
  switch (size) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

/// Calls `visit` with a zero of the type of a word.
template <typename Visit>
MapFunction with_word(DType dtype, Visit visit) {
  switch (dtype) {
    case DType::int32: return visit(int32_t{});
    case DType::int64: return visit(int64_t{});
    case DType::uint32: return visit(uint32_t{});
    case DType::uint64: return visit(uint64_t{});
    case DType::float32: return visit(float{});
    case DType::float64: return visit(double{});
    default: internal_error("only words have arithmetic");
  }
}

/// The type in which sums and products of T are computed.
template <typename T>
using Wrapping = std::conditional_t<std::integral<T>, scalar::Unsigned<T>, T>;

template <std::floating_point T>
MapFunction special_function(Operation operation) {
  switch (operation) {
    case Operation::fma: return loop<scalar::multiply_add<T>>();
    case Operation::sqrt: return loop<scalar::sqrt<T>>();
    case Operation::floor: return loop<scalar::floor<T>>();
    case Operation::round: return loop<scalar::round<T>>();
    case Operation::negate: return loop<scalar::negate<scalar::Unsigned<T>>>();
    case Operation::absolute: return loop<scalar::absolute<scalar::Unsigned<T>>>();
    default: internal_error("floats lack this primitive");
  }
}

template <std::integral T>
MapFunction special_function(Operation operation) {
  switch (operation) {
    case Operation::shift_left: return loop<scalar::shift_left<Wrapping<T>>>();
    case Operation::shift_right: return loop<scalar::shift_right<T>>();
    case Operation::popcount: return loop<scalar::popcount<Wrapping<T>>>();
    case Operation::clz: return loop<scalar::clz<Wrapping<T>>>();
    default: internal_error("integers lack this primitive");
  }
}

template <typename T>
MapFunction word_function(Operation operation) {
  switch (operation) {
    case Operation::add: return loop<scalar::add<Wrapping<T>>>();
    case Operation::subtract: return loop<scalar::subtract<Wrapping<T>>>();
    case Operation::multiply: return loop<scalar::multiply<Wrapping<T>>>();
    case Operation::divide: return loop<scalar::divide<T>>();
    case Operation::minimum: return loop<scalar::minimum<T>>();
    case Operation::maximum: return loop<scalar::maximum<T>>();
    case Operation::equal: return loop<scalar::equal<Wrapping<T>>>();
    case Operation::not_equal: return loop<scalar::not_equal<Wrapping<T>>>();
    case Operation::less: return loop<scalar::less<T>>();
    case Operation::less_equal: return loop<scalar::less_equal<T>>();
    default: return special_function<T>(operation);
  }
}

/// The primitives that depend on the size alone; null for the others.
template <typename T>
MapFunction bitwise_function(Operation operation) {
  switch (operation) {
    case Operation::bit_and: return loop<scalar::bit_and<T>>();
    case Operation::bit_or: return loop<scalar::bit_or<T>>();
    case Operation::bit_xor: return loop<scalar::bit_xor<T>>();
    case Operation::select: return loop<scalar::select<T>>();
    case Operation::bitcast: return loop<scalar::bitcast<T>>();
    default: return nullptr;
  }
}

/// Only the source's sign matters to a cast between integers. A bool counts as unsigned.
MapFunction integer_cast_function(DType to, DType from) {
  return with_size(size_of(to), [&]<typename To>(To) {
    return with_size(size_of(from), [&]<typename From>(From) {
      if constexpr (sizeof(To) > sizeof(From)) {
        if (is_signed_integer(from)) return loop<scalar::cast<To, std::make_signed_t<From>>>();
      }
      return loop<scalar::cast<To, From>>();
    });
  });
}

// These stand in for hardware whose exact bits nobody documents.
float rough_exp2(float x) { return scalar::multiply<float>(std::exp2(x), 1); }
float rough_log2(float x) { return scalar::multiply<float>(std::log2(x), 1); }
float rough_reciprocal(float x) { return scalar::multiply<float>(1 / x, 1); }
float rough_tanh(float x) { return scalar::multiply<float>(std::tanh(x), 1); }

MapFunction rough_function(Operation operation) {
  if (operation == Operation::rough_exp2) return loop<rough_exp2>();
  if (operation == Operation::rough_log2) return loop<rough_log2>();
  if (operation == Operation::rough_reciprocal) return loop<rough_reciprocal>();
  return operation == Operation::rough_tanh ? loop<rough_tanh>() : loop<scalar::sqrt<float>>();
}

MapFunction cast_function(DType to, DType from) {
  if (to == DType::float16) return loop<scalar::to_float16>();
  if (to == DType::bfloat16) return loop<scalar::to_bfloat16>();
  if (from == DType::float16) return loop<scalar::from_float16>();
  if (from == DType::bfloat16) return loop<scalar::from_bfloat16>();
  if (!is_float(to) && !is_float(from)) return integer_cast_function(to, from);
  return with_word(to, [&]<typename To>(To) {
    return with_word(from, [&]<typename From>(From) -> MapFunction {
      if constexpr (std::floating_point<To> || std::floating_point<From>) {
        return loop<scalar::cast<To, From>>();
      } else {
        internal_error("one side of this cast is a float");
      }
    });
  });
}

}  // namespace

MapFunction map_function(Operation operation, DType result, DType operand) {
  expect(is_defined(operation, result, operand), "a map's primitive is defined for its dtypes");
  if (operation == Operation::cast) return cast_function(result, operand);
  if (is_rough(operation)) return rough_function(operation);
  const MapFunction bitwise =
      with_size(size_of(result), [&]<typename T>(T) { return bitwise_function<T>(operation); });
  if (bitwise != nullptr) return bitwise;
  return with_word(operand, [&]<typename T>(T) { return word_function<T>(operation); });
}

MapFunction multiply_add_function(DType dtype) {
  return with_word(dtype, []<typename T>(T) { return loop<scalar::multiply_add<Wrapping<T>>>(); });
}

MapFunction scale_add_function(DType dtype) {
  return with_word(dtype,
                   []<typename T>(T) { return loop<scalar::multiply_add<Wrapping<T>>, true>(); });
}

void fill(void* result, size_t size, Bits bits, size_t count) {
  with_size(size, [&]<typename T>(T) {
    std::fill_n(static_cast<T*>(result), count, static_cast<T>(bits));
  });
}

void copy_strided(void* result, size_t size, const void* source, int64_t stride, size_t count) {
  with_size(size, [&]<typename T>(T) {
    auto* const to = static_cast<T*>(result);
    const auto* const from = static_cast<const T*>(source);
    if (stride == 0) {
      std::fill_n(to, count, *from);
    } else if (stride == 1) {
      std::copy_n(from, count, to);
    } else {
      for (size_t i = 0; i < count; ++i) to[i] = from[static_cast<int64_t>(i) * stride];
    }
  });
}

void copy_indexed(void* result, size_t size, const void* source, const int64_t* offsets,
                  size_t count) {
  with_size(size, [=]<typename T>(T) {
    auto* const to = static_cast<T*>(result);
    const auto* const from = static_cast<const T*>(source);
    for (size_t i = 0; i < count; ++i) to[i] = from[offsets[i]];
  });
}

Bits read_element(const void* elements, size_t size, int64_t index) {
  return with_size(size,
                   [&]<typename T>(T) -> Bits { return static_cast<const T*>(elements)[index]; });
}

void write_element(void* elements, size_t size, int64_t index, Bits bits) {
  with_size(size, [&]<typename T>(T) { static_cast<T*>(elements)[index] = static_cast<T>(bits); });
}

}  // namespace samebits::interp
