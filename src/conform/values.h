#pragma once

#include <samebits/array.h>

#include <span>
#include <string>
#include <vector>

#include "base/operation.h"

/// Elements on the host. Nothing here shares code with the interpreters or the back ends.
namespace samebits::conformance {

/// A set of dtypes.
using Types = uint32_t;

constexpr Types type_bit(DType dtype) { return Types{1} << static_cast<int>(dtype); }
constexpr Types types_from(DType first, DType last) {
  return (2 * type_bit(last)) - type_bit(first);
}

inline constexpr Types kBool = type_bit(DType::bool_);
inline constexpr Types kSigned = types_from(DType::int8, DType::int64);
inline constexpr Types kUnsigned = types_from(DType::uint8, DType::uint64);
inline constexpr Types kIntegers = kSigned | kUnsigned;
inline constexpr Types kLogic = kIntegers | kBool;
inline constexpr Types kFloats = types_from(DType::float16, DType::float64);
inline constexpr Types kNumbers = kIntegers | kFloats;
inline constexpr Types kEveryType = kBool | kNumbers;

std::vector<DType> dtypes_in(Types types);

/// What the references need to know of a dtype.
struct Format {
  explicit Format(DType dtype);

  DType dtype;
  int width;
  int fraction;  ///< The bits after a float's point.
  Bits mask;
  Bits sign;  ///< The sign's bit, or 0 if there is none.

  [[nodiscard]] int64_t integer(Bits bits) const {
    return static_cast<int64_t>((bits ^ sign) - sign);
  }
  /// Exact, for any dtype.
  [[nodiscard]] long double real(Bits bits) const;
  /// Rounds to nearest even for a float. For an integer it truncates, saturates and takes NaN to 0.
  [[nodiscard]] Bits bits(long double real) const;
  /// "-1.5 (0xbfc00000)".
  [[nodiscard]] std::string text(Bits bits) const;
};

struct Column {
  DType dtype = DType::bool_;
  std::vector<Bits> elements;
};

Column column_of(DType dtype, std::span<const std::byte> bytes);
Array upload(const Column& column, Device device);
Column download(const Array& array);

}  // namespace samebits::conformance
