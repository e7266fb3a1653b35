#include "ops/ordering.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "ops/merge_sort.h"
#include "ops/radix_sort.h"
#include "ops/scalars.h"
#include "ops/search.h"

namespace samebits::ops {
namespace {

int key_width(DType dtype) { return dtype == DType::bool_ ? 1 : width_of(dtype); }
uint64_t sign_bit(DType dtype) { return uint64_t{1} << (key_width(dtype) - 1); }
uint64_t all_bits(DType dtype) { return sign_bit(dtype) | (sign_bit(dtype) - 1); }

/// Takes the bits of an integer or a bool to its key, and back.
Word flipped(const Word& bits, DType dtype, Order order) {
  const uint64_t mask = (is_signed_integer(dtype) ? sign_bit(dtype) : 0) ^
                        (order == Order::ascending ? 0 : all_bits(dtype));
  return mask == 0 ? bits : bits ^ mask;
}

}  // namespace

// A float's key lies as far from the middle of the range as its magnitude's bits say.
SortKey sort_key(const Array& x, Order order) {
  const DType dtype = x.dtype();
  const Word bits = dtype == DType::bool_ ? widen(x) : to_bits(x);
  if (!is_float(dtype)) return {flipped(bits, dtype, order), key_width(dtype)};
  const uint64_t middle = sign_bit(dtype);
  const Word magnitude = bits & (middle - 1);
  const Word is_low = order == Order::ascending ? bits >= middle : bits < middle;
  const Word key = select(is_low, middle - magnitude, middle + magnitude);
  const uint64_t of_nan = order == Order::largest_first ? 0 : all_bits(dtype);
  return {select(magnitude > bits_of(kInfinity, dtype), of_nan, key), key_width(dtype)};
}

Array from_sort_key(const Word& key, DType dtype, Order order) {
  if (!is_float(dtype)) return narrow(flipped(key, dtype, order), dtype);
  const uint64_t middle = sign_bit(dtype);
  const Word rising = select(key < middle, (middle - key) | middle, key - middle);
  return with_bits(order == Order::ascending ? rising : rising ^ middle, dtype);
}

// Each round sorts words that hold a digit of a key above the position, the lowest digit first.
Word stable_order(const std::vector<SortKey>& keys, int64_t count) {
  const Shape& shape = keys[0].word.shape();
  if (keys.size() == 1 && count == shape[1] && suits_radix_sort(keys[0]))
    return radix_order(keys[0]).cast(DType::int64);
  const auto last = static_cast<uint64_t>(std::max<int64_t>(shape[1] - 1, 0));
  const auto position_bits = static_cast<int>(std::bit_width(last));
  std::optional<Word> order;
  for (const SortKey& key : keys) {
    const DType dtype = key.width + position_bits <= 32 ? DType::uint32 : DType::uint64;
    const int digit_bits = width_of(dtype) - position_bits;
    const Word positions = positions_in(shape, dtype, key.word.array().device());
    for (int shift = 0; shift < key.width; shift += digit_bits) {
      Word digit = order ? read_at(key.word, *order, 1) : key.word;
      if (shift > 0) digit = digit >> digit.parameter(shift);
      const bool is_final = &key == &keys.back() && shift + digit_bits >= key.width;
      const Word sorted =
          least_words((digit.cast(dtype) << positions.parameter(position_bits)) | positions,
                      is_final ? count : shape[1]);
      const Word taken = sorted & sorted.parameter((uint64_t{1} << position_bits) - 1);
      order = order ? read_at(*order, taken, 1) : taken.cast(DType::int64);
    }
  }
  return order.value();
}

}  // namespace samebits::ops
