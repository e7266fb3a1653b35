// sin, cos and tan. Without branches a short reduction for small arguments would save nothing, so
// all arguments take Payne and Hanek's.

#include <numbers>
#include <vector>

#include "ops/coefficients.h"
#include "ops/elementary.h"
#include "ops/scalars.h"

namespace samebits::ops {
namespace {

/// An angle as `quarters * pi/2 + rest`, modulo a full turn.
struct Angle {
  Word quarters;
  Pair rest;
};

/// An unsigned integer of two words.
struct Wide {
  Word upper;
  Word lower;
};

/// The three words of the table that start `position` bits from its top, the highest first.
std::vector<Word> table_window(std::span<const uint64_t> table, const Word& position) {
  constexpr size_t kWords = 4;
  const int width = width_of(position.dtype());
  std::vector<Word> words;
  words.reserve(kWords);
  for (size_t i = 0; i < kWords; ++i) words.push_back(position.constant(table[i]));
  for (size_t skipped = 1; skipped + kWords <= table.size(); ++skipped) {
    const Word skips = position >= width * skipped;
    for (size_t i = 0; i < kWords; ++i) words[i] = select(skips, table[skipped + i], words[i]);
  }
  const Word up = position & (width - 1);
  const Word down = width - up;
  for (size_t i = 0; i + 1 < kWords; ++i) words[i] = (words[i] << up) | (words[i + 1] >> down);
  words.pop_back();
  return words;
}

/// `size * 2/pi` modulo 4, with two bits before the point. `size` is at least 1/2.
Wide quarter_turns(const Word& size) {
  const FloatFormat format(size);
  const Word bits = size.bitcast(format.unsigned_bits);
  const std::vector<Word> window =
      table_window(format.is_wide ? std::span<const uint64_t>(kTwoOverPiIn64) : kTwoOverPiIn32,
                   (bits >> format.fraction) - (format.bias - 1));
  const uint64_t hidden = uint64_t{1} << format.fraction;
  const Word significand = (bits & (hidden - 1)) | hidden;
  const Word middle = significand * window[1];
  const Word lower = middle + multiply_high(significand, window[2]);
  const Word carry = (lower < middle).cast(format.unsigned_bits);
  return {(significand * window[0]) + multiply_high(significand, window[1]) + carry, lower};
}

/// What lies between `turns` and the nearest quarter, in radians.
Pair to_radians(const Wide& turns, const Word& model) {
  const FloatFormat format(model);
  const int width = width_of(model.dtype());
  const auto to_float = [&](const Word& x) {
    return x.cast(format.signed_bits).cast(model.dtype());
  };
  // Pieces of three quarters of a word convert exactly. No float32 comes closer than 2^-30 to a
  // quarter turn, and no float64 than 2^-62, so the first two always hold the leading bits.
  const int piece = width * 3 / 4;
  const int half = width / 2;
  const Word upper = (turns.upper << 2) | (turns.lower >> (width - 2));
  const Word lower = turns.lower << 2;
  const auto low_bits = [](const Word& x, int count) { return x & ((uint64_t{1} << count) - 1); };
  const Word top = to_float(upper.cast(format.signed_bits) >> (width - piece));
  const Word middle = to_float(low_bits((upper << half) | (lower >> half), piece));
  const Pair leading = exact_ordered_sum(top * std::ldexp(1.0, piece), middle);
  const Word trailing = fma(to_float(low_bits(lower, half)), std::ldexp(1.0, -half), leading.low);
  const double unit = std::ldexp(kHalfPi.like(model)[0], -2 * piece);
  const Word tail =
      fma(leading.high, std::ldexp(kHalfPi.like(model)[1], -2 * piece), trailing * unit);
  const Word radians = fma(leading.high, unit, tail);
  return {radians, fma(leading.high, unit, -radians) + tail};
}

Angle reduce_by_quarters(const Word& size) {
  const Math exact(Tier::exact);
  const Wide turns = quarter_turns(size);
  const Word nearest = ((turns.upper >> (width_of(size.dtype()) - 3)) + 1) >> 1;
  const Word is_small = size < std::numbers::pi / 4;
  return {select(is_small, 0, nearest), select(is_small, as_pair(size), to_radians(turns, size))};
}

}  // namespace

Word sine_from_quarters(const Word& quarters, const Word& angle) {
  const Word squared = angle * angle;
  const Word sine = fma(angle * squared, polynomial(squared, kSin), angle);
  const Word cosine = fma(squared, polynomial(squared, kCos), 1);
  const Word value = select((quarters & 1) != 0, cosine, sine);
  return select((quarters & 2) != 0, -value, value);
}

Circular circular(const Word& x) {
  const auto [quarters, rest] = reduce_by_quarters(abs(x));
  const Word is_regular = is_finite(x);
  const Word sine = sine_from_quarters(select(has_sign(x), quarters + 2, quarters), rest.high);
  return {select(is_regular, sine, kNan),
          select(is_regular, sine_from_quarters(quarters + 1, rest.high), kNan)};
}

Word sin(const Word& x) { return circular(x).sin; }

Word cos(const Word& x) { return circular(x).cos; }

Word tan(const Word& x) {
  const auto [quarters, rest] = reduce_by_quarters(abs(x));
  const Pair squared = rest * rest;
  const Word cubic = rest.high * squared.high * polynomial(squared.high, kSin);
  const Pair sine =
      exact_ordered_sum(rest.high, cubic + fma(squared.high * -0.5, rest.low, rest.low));
  const Pair cosine = (squared * polynomial(squared.high, kCos)) + x.constant(1);
  const Word is_odd = (quarters & 1) != 0;
  const Pair value = select(is_odd, -cosine, sine) / select(is_odd, sine, cosine);
  return select(is_finite(x), times_sign(value.rounded(), x), kNan);
}

}  // namespace samebits::ops
