#pragma once

#include <array>

#include "ops/word.h"

namespace samebits::ops {

using PhiloxBlock = std::array<Word, 4>;

/// Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), on uint32 words of one shape.
inline PhiloxBlock philox(PhiloxBlock counter, std::array<Word, 2> key) {
  const auto high = [](const Word& product) { return (product >> 32).cast(DType::uint32); };
  for (int round = 0; round < 10; ++round) {
    if (round > 0) key = {key[0] + 0x9E3779B9U, key[1] + 0xBB67AE85U};
    const Word first = counter[0].cast(DType::uint64) * 0xD2511F53U;
    const Word second = counter[2].cast(DType::uint64) * 0xCD9E8D57U;
    counter = {high(second) ^ counter[1] ^ key[0], second.cast(DType::uint32),
               high(first) ^ counter[3] ^ key[1], first.cast(DType::uint32)};
  }
  return counter;
}

}  // namespace samebits::ops
