#include "conform/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace samebits::conformance {
namespace {

static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold any 64-bit integer");

int fraction_of(DType dtype) {
  switch (dtype) {
    case DType::float16: return 10;
    case DType::bfloat16: return 7;
    case DType::float32: return 23;
    case DType::float64: return 52;
    default: return 0;
  }
}

Bits infinity_of(const Format& format) {
  return (format.sign - 1) >> format.fraction << format.fraction;
}

/// The exponent of the least normal number.
int least_exponent(const Format& format) { return 2 - (1 << (format.width - format.fraction - 2)); }

/// Calls `work` with a zero of the unsigned type that has the dtype's size.
template <typename Work>
auto with_word(DType dtype, const Work& work) {
  switch (size_of(dtype)) {
    case 1: return work(uint8_t{});
    case 2: return work(uint16_t{});
    case 4: return work(uint32_t{});
    default: return work(uint64_t{});
  }
}

}  // namespace

std::vector<DType> dtypes_in(Types types) {
  std::vector<DType> dtypes;
  for (int bit = 0; types >> bit != 0; ++bit) {
    if ((types >> bit & 1) != 0) dtypes.push_back(static_cast<DType>(bit));
  }
  return dtypes;
}

Format::Format(DType dtype)
    : dtype(dtype),
      width(dtype == DType::bool_ ? 1 : 8 * static_cast<int>(size_of(dtype))),
      fraction(fraction_of(dtype)),
      mask(~Bits{0} >> (64 - width)),
      sign(is_float(dtype) || is_signed_integer(dtype) ? Bits{1} << (width - 1) : 0) {}

long double Format::real(Bits bits) const {
  if (!is_float(dtype)) {
    return sign != 0 ? static_cast<long double>(integer(bits)) : static_cast<long double>(bits);
  }
  const Bits size = bits & ~sign;
  if (size > infinity_of(*this)) return NAN;
  const Bits steps = std::max<Bits>(size >> fraction, 1) - 1;
  const double magnitude =
      size == infinity_of(*this)
          ? INFINITY
          : std::ldexp(static_cast<double>(size - (steps << fraction)),
                       least_exponent(*this) + static_cast<int>(steps) - fraction);
  return size == bits ? magnitude : -magnitude;
}

Bits Format::bits(long double real) const {
  if (dtype == DType::bool_) return real != 0 ? 1 : 0;
  if (!is_float(dtype)) {
    if (std::isnan(real)) return 0;
    const long double whole = std::clamp(real, this->real(sign), this->real(mask ^ sign));
    return (whole < 0 ? static_cast<Bits>(static_cast<int64_t>(whole)) : static_cast<Bits>(whole)) &
           mask;
  }
  if (std::isnan(real)) return infinity_of(*this) | (Bits{1} << (fraction - 1));
  const Bits negative = std::signbit(real) ? sign : 0;
  const int least = least_exponent(*this);
  const int exponent = real == 0 ? least : std::max(std::ilogb(real), least);
  if (exponent > 1 - least) return negative | infinity_of(*this);
  // A significand that rounds up to the next power of two carries into the exponent.
  const auto significand =
      static_cast<Bits>(std::rint(std::ldexp(std::abs(real), fraction - exponent)));
  return negative | ((static_cast<Bits>(exponent - least) << fraction) + significand);
}

std::string Format::text(Bits bits) const {
  if (dtype == DType::bool_ && bits <= 1) return bits == 0 ? "false" : "true";
  std::string number = sign != 0 ? std::to_string(integer(bits)) : std::to_string(bits);
  if (dtype == DType::float64) number = fmt::format("{}", static_cast<double>(real(bits)));
  if (is_float(dtype) && width < 64) number = fmt::format("{}", static_cast<float>(real(bits)));
  return fmt::format("{} (0x{:0{}x})", number, bits, 2 * size_of(dtype));
}

Column column_of(DType dtype, std::span<const std::byte> bytes) {
  return with_word(dtype, [&]<typename Word>(Word word) {
    Column column{dtype, std::vector<Bits>(bytes.size() / sizeof word)};
    for (size_t i = 0; i < column.elements.size(); ++i) {
      std::memcpy(&word, &bytes[i * sizeof word], sizeof word);
      column.elements[i] = word;
    }
    return column;
  });
}

Array upload(const Column& column, Device device) {
  return with_word(column.dtype, [&]<typename Word>(Word) {
    const std::vector<Word> words(column.elements.begin(), column.elements.end());
    return from_bytes(std::as_bytes(std::span(words)), column.dtype, {std::ssize(words)}, device);
  });
}

Column download(const Array& array) {
  std::vector<std::byte> bytes(array.size() * size_of(array.dtype()));
  array.copy_to(bytes, array.dtype());
  return column_of(array.dtype(), bytes);
}

}  // namespace samebits::conformance
