// sin and cos. Without branches a short reduction for small arguments would save nothing, so all
// arguments take Payne and Hanek's.

#include <numbers>
#include <vector>

#include "ops/coefficients.h"
#include "ops/elementary.h"
#include "ops/pair.h"

namespace samebits::ops {
namespace {

/// An angle as `quarters * pi/2 + rest`, modulo a full turn.
struct Angle {
  Word quarters;
  Word rest;
};

/// The 96 bits of kTwoOverPi that start `position` bits from its top, highest word first. The
/// position is at most 128.
std::vector<Word> table_window(const Word& position) {
  constexpr size_t kWords = 4;
  std::vector<Word> words;
  words.reserve(kWords);
  for (size_t i = 0; i < kWords; ++i) words.push_back(position.constant(kTwoOverPi[i]));
  for (size_t skipped = 1; skipped + kWords <= kTwoOverPi.size(); ++skipped) {
    const Word skips = position >= 32 * skipped;
    for (size_t i = 0; i < kWords; ++i) words[i] = select(skips, kTwoOverPi[skipped + i], words[i]);
  }
  const Word up = position & 31;
  const Word down = 32 - up;
  for (size_t i = 0; i + 1 < kWords; ++i) words[i] = (words[i] << up) | (words[i + 1] >> down);
  words.pop_back();
  return words;
}

/// `size * 2/pi` modulo 4, as a uint64 with 62 bits after the point. `size` is at least 1/2.
Word quarter_turns(const Word& size) {
  constexpr int kExponentOfHalf = 126;
  const Word bits = size.bitcast(DType::uint32);
  const std::vector<Word> window = table_window((bits >> 23) - kExponentOfHalf);
  const Word significand = (bits & 0x7FFFFF) | 0x800000;
  const Word wide = significand.cast(DType::uint64);
  return ((significand * window[0]).cast(DType::uint64) << 32) +
         (wide * window[1].cast(DType::uint64)) + ((wide * window[2].cast(DType::uint64)) >> 32);
}

/// A signed fraction of a quarter turn, with 64 bits after the point, in radians.
Word to_radians(const Word& fraction) {
  const Word upper = (fraction >> 32).cast(DType::int32);
  const Word lower = fraction.cast(DType::uint32);
  const auto to_float = [](const Word& x) { return x.cast(DType::int32).cast(DType::float32); };
  // Pieces of at most 24 bits convert exactly. No float32 comes closer than 2^-30 to a quarter
  // turn, so the first two always hold the leading bits.
  const Word top = to_float(upper >> 8) * 0x1p24;
  const Word middle = to_float((fraction >> 16).cast(DType::uint32) & 0xFFFFFF);
  const Pair leading = exact_ordered_sum(top, middle);
  const Word trailing = fma(to_float(lower & 0xFFFF), 0x1p-16, leading.low);
  constexpr double kUnit = std::numbers::pi / 2 * 0x1p-48;
  return fma(leading.high, high_part(kUnit),
             fma(leading.high, low_part(kUnit), trailing * high_part(kUnit)));
}

Angle reduce_by_quarters(const Word& size) {
  const Math exact(Tier::exact);
  const Word turns = quarter_turns(size);
  const Word nearest = ((turns >> 61).cast(DType::uint32) + 1) >> 1;
  const Word is_small = size < std::numbers::pi / 4;
  return {select(is_small, 0, nearest), select(is_small, size, to_radians(turns << 2))};
}

}  // namespace

Word sine_from_quarters(const Word& quarters, const Word& angle) {
  const Word squared = angle * angle;
  const Word sine = fma(angle * squared, polynomial(squared, kSin), angle);
  const Word cosine = fma(squared, polynomial(squared, kCos), 1);
  const Word value = select((quarters & 1) != 0, cosine, sine);
  return select((quarters & 2) != 0, -value, value);
}

Word sin(const Word& x) {
  const auto [quarters, rest] = reduce_by_quarters(abs(x));
  const Word value = sine_from_quarters(select(has_sign(x), quarters + 2, quarters), rest);
  return select(is_finite(x), value, kNan);
}

Word cos(const Word& x) {
  const auto [quarters, rest] = reduce_by_quarters(abs(x));
  return select(is_finite(x), sine_from_quarters(quarters + 1, rest), kNan);
}

}  // namespace samebits::ops
