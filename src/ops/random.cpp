#include <samebits/ops.h>
#include <samebits/random.h>

#include <cmath>
#include <numbers>

#include "graph/lazy.h"
#include "ops/elementary.h"
#include "ops/philox.h"
#include "ops/scalars.h"
#include "ops/views.h"

namespace samebits::random {

using namespace ops;

namespace {

/// The counter's third word, which keeps a key's children apart from its numbers.
enum class Stream : uint8_t { numbers, keys };

/// 128 random bits for each element of `shape`.
PhiloxBlock draw(Name name, const Array& key, const Shape& shape, Stream stream = Stream::numbers) {
  if (key.dtype() != DType::uint32 || key.shape() != Shape{2}) {
    fail(key.dtype() == DType::uint32 ? ErrorKind::value : ErrorKind::type, name,
         fmt::format("an array of {} and shape {} is not a key", name_of(key.dtype()),
                     shape_text(key.shape())),
         "pass the result of random.key, or one row of the result of random.split");
  }
  require_shape(name, shape);
  int64_t count = 1;
  for (const int64_t extent : shape) count = multiply_extents(name, count, extent);
  const Word position(lazy::reshape(lazy::iota(count, DType::uint64, key.device()), shape));
  const Word low = position.cast(DType::uint32);
  const auto key_word = [&](int64_t i) { return Word(view_of(key, shape, {{Index{i, {}}}, {}})); };
  return philox({low, (position >> 32).cast(DType::uint32),
                 low.constant(static_cast<uint32_t>(stream)), low.constant(0)},
                {key_word(0), key_word(1)});
}

Word joined(const Word& high, const Word& low) {
  return (high.cast(DType::uint64) << 32) | low.cast(DType::uint64);
}

/// The 128 bits as a fraction of one, times `span`, rounded down. Nothing is ever rejected, and the
/// bias is below 2^-64.
Word scale_to(const PhiloxBlock& block, uint64_t span) {
  const Word upper = joined(block[0], block[1]);
  const Word factor = upper.parameter(span);
  const Word carried = multiply_high(joined(block[2], block[3]), factor);
  const Word overflows = (upper * factor) + carried < carried;
  return multiply_high(upper, factor) + overflows.cast(DType::uint64);
}

}  // namespace

Array key(uint64_t seed, Device device) {
  const std::vector<uint32_t> words = {static_cast<uint32_t>(seed),
                                       static_cast<uint32_t>(seed >> 32)};
  return asarray(words, {2}, device);
}

Array split(const Array& key, int64_t count) {
  const PhiloxBlock block = draw("random.split", key, {count}, Stream::keys);
  return stack({block[0].array(), block[1].array()}, 1);
}

Array uniform(const Array& key, const Shape& shape, DType dtype) {
  require_float("random.uniform", dtype);
  const PhiloxBlock block = draw("random.uniform", key, shape);
  // As many bits as the dtype holds exactly, so that nothing rounds up to 1.
  const int precision = precision_of(dtype);
  const Word whole = dtype == DType::float64
                         ? (joined(block[0], block[1]) >> (64 - precision)).cast(DType::int64)
                         : (block[0] >> (32 - precision)).cast(DType::int32);
  return narrow(whole.cast(word_dtype(dtype)) * std::ldexp(1.0, -precision), dtype);
}

Array normal(const Array& key, const Shape& shape, DType dtype) {
  require_float("random.normal", dtype);
  // An approximate logarithm may be positive just below 1, and would differ between devices.
  const Math exact(Tier::exact);
  // Box and Muller's method. The angle is drawn as a quarter and an offset, so needs no reduction.
  const PhiloxBlock block = draw("random.normal", key, shape);
  const DType word = word_dtype(dtype);
  const bool is_wide = word == DType::float64;
  const Word length = is_wide ? joined(block[0], block[1]) : block[0];
  const Word direction =
      is_wide ? joined(block[3], block[2]).cast(DType::int64) : block[1].cast(DType::int32);
  const double step = std::ldexp(1.0, -width_of(word));
  const Word radius = sqrt(ops::log(fma(length.cast(word), step, step / 2)) * -2);
  const int precision = precision_of(word);
  const Word odd = (direction >> (width_of(word) - precision - 1)) | 1;
  const Word offset = odd.cast(word) * std::ldexp(std::numbers::pi / 4, -precision);
  return narrow(radius * sine_from_quarters(block[2], offset), dtype);
}

Array integers(const Array& key, const Shape& shape, Scalar low, Scalar high, DType dtype) {
  constexpr Name kName = "random.integers";
  require_integer(kName, dtype);
  if (low.kind() >= Scalar::Kind::real || high.kind() >= Scalar::Kind::real) {
    fail(ErrorKind::type, kName, "a bound is not an integer", "give integer bounds");
  }
  require_fit(kName, low, dtype);
  if (integer_of(high) != greatest_of(dtype) + 1) require_fit(kName, high, dtype);
  const WideInteger span = integer_of(high) - integer_of(low);
  if (span <= 0) {
    fail(ErrorKind::value, kName,
         fmt::format("the range [{}, {}) is empty", integer_of(low), integer_of(high)),
         "give a high bound above the low one");
  }
  const PhiloxBlock block = draw(kName, key, shape);
  const Word offset = span > greatest_of(DType::uint64)
                          ? joined(block[0], block[1])
                          : scale_to(block, static_cast<uint64_t>(span));
  return narrow(offset + offset.parameter(low), dtype);
}

}  // namespace samebits::random
